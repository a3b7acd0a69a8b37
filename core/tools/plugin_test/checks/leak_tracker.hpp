// Measures from outside which resources a plugin's calls take and keep, for `stoker plugins test`.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "foundation/os/usage.hpp"
#include "tools/plugin_test/checks/finding.hpp"

namespace stoker::plugin_test {

// Calls `live` several times to make and destroy an instance, and reports what stays behind each
// time. It gives up without a report if `live` returns false.
void check_lifetimes(ipc::Child& child, const std::string& table,
                     const std::function<bool()>& live);

// A leak is growth that lasts to the end, both within an instance's calls and in the whole process.
// Caches and pools stop growing, and what one call takes may be freed elsewhere.
class LeakTracker {
 public:
  // With fewer calls than this, no leak is reported.
  static constexpr std::size_t fewest_calls = 16;

  void begin_call();
  void end_call();
  // Resources that the process takes while an Excuse exists are not charged to the instance.
  class Excuse {
   public:
    explicit Excuse(LeakTracker& tracker) : tracker_(&tracker) {}
    Excuse(const Excuse&) = delete;
    Excuse& operator=(const Excuse&) = delete;
    ~Excuse() { tracker_->before_ = tracker_->before_ + (os::own_resource_usage() - start_); }

   private:
    LeakTracker* tracker_;
    os::ResourceUsage start_ = os::own_resource_usage();
  };

  void report_leaks(ipc::Child& child, const std::string& table) const;

 private:
  struct Entry {
    os::ResourceUsage own;
    os::ResourceUsage of_process;
  };

  os::ResourceUsage before_;
  std::vector<Entry> entries_{Entry()};
};

}  // namespace stoker::plugin_test
