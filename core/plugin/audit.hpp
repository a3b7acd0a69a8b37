// What `stoker plugins test` sees of an instance from outside: what its calls take and keep.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "link/child.hpp"
#include "os/usage.hpp"

namespace stoker::plugin {

enum class Verdict : std::uint8_t { ok, untested, note, failed };

// A record. cli/contract_report.cpp lists the checks.
Value finding(const std::string& table, std::string_view check, Verdict verdict,
              const std::string& text = "");
void report(link::Child& child, const Value& record);

// Makes and ends an instance several times over, and reports what stays behind each time.
void audit_lifetimes(link::Child& child, const std::string& table,
                     const std::function<void()>& live);

// A leak is growth that lasts to the end, both within an instance's calls and in the whole process.
// Caches and pools stop growing, and what one call takes may be freed elsewhere.
class Ledger {
 public:
  // With fewer, it reports nothing.
  static constexpr std::size_t fewest_calls = 16;

  explicit Ledger(const std::string& table);

  void begin_call();
  void end_call();
  // Within a call: what `work` takes is not the instance's.
  void excuse(const std::function<void()>& work);
  void report_leaks(link::Child& child) const;

 private:
  struct Entry {
    os::Holdings own;
    os::Holdings of_process;
  };

  const std::string* table_;
  os::Holdings before_;
  std::vector<Entry> entries_{Entry()};
};

// The table whose plugin was last loaded or called under a ledger, or null. It is safe in a signal
// handler, and the result lasts.
const std::string* last_audited();

}  // namespace stoker::plugin
