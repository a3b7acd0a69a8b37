// What `stoker plugins test` has found, by table and check, with the cure for each failure.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "foundation/base/value.hpp"
#include "tools/plugin_test/checks/finding.hpp"

namespace stoker::plugin_test {

class Findings {
 public:
  // `library` is the plugin's own shared library, as opposed to the libraries that it uses.
  void add_table(const std::string& table, const std::string& kind, const std::string& plugin,
                 const std::string& library);

  // A check keeps its worst verdict, with the first text that came with that verdict.
  void add(const std::string& table, const std::string& check, Verdict verdict,
           const std::string& text = "");
  // Records of other types are ignored.
  void add_record(const Value& record);

  bool has_passed() const;
  // Leaks, forks and signal handlers don't count, since they leave a plugin's results correct.
  bool has_wrong_results() const;

  Value to_value() const;
  std::string text() const;

 private:
  struct Result {
    Verdict verdict = Verdict::ok;
    std::string text;
  };
  struct Table {
    std::string name, kind, plugin, library;
    std::map<std::string, Result> results{};
  };

  std::vector<Table> tables_;
};

}  // namespace stoker::plugin_test
