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
  // `library` is the plugin's own, as opposed to those that it uses.
  void add_table(const std::string& table, const std::string& kind, const std::string& plugin,
                 const std::string& library);

  // The worst verdict on a check stands, with its first text.
  void add(const std::string& table, const std::string& check, Verdict verdict,
           const std::string& text = "");
  // Records of other types are ignored.
  void add_record(const Value& record);

  bool has_passed() const;
  // Leaks, forks and handlers leave a plugin's results as they should be.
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
