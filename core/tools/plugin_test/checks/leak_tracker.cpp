#include "tools/plugin_test/checks/leak_tracker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "foundation/base/text.hpp"
#include "foundation/base/units.hpp"
#include "host/plugin/interpreter.hpp"

namespace stoker::plugin_test {
namespace {

os::ResourceUsage usage_without_garbage() {
  if (plugin::interpreter() != nullptr) {
    plugin::interpreter()->collect_garbage();
  }
  return os::own_resource_usage();
}

// Returns, for each resource, the smallest growth between two consecutive readings.
os::ResourceUsage least_growth(const std::vector<os::ResourceUsage>& readings) {
  os::ResourceUsage least{INT64_MAX, INT64_MAX, INT64_MAX};
  for (std::size_t at = 1; at < readings.size(); ++at) {
    least = least.lesser(readings[at] - readings[at - 1]);
  }
  return least;
}

void report_growth(ipc::Child& child, const std::string& table, const os::ResourceUsage& growth,
                   std::int64_t allowed_bytes, const std::string& stretch) {
  const auto judge = [&](const char* check, bool leaks, const std::string& amount) {
    send_record(child, leaks ? finding(table, check, Verdict::failed,
                                       fmt::format("it keeps {} more {}", amount, stretch))
                             : finding(table, check, Verdict::ok));
  };
  const auto count = [](std::int64_t gain) {
    return static_cast<std::uint64_t>(std::max<std::int64_t>(gain, 0));
  };
  judge("files", growth.files > 0, counted(count(growth.files), "open file"));
  judge("threads", growth.threads > 0, counted(count(growth.threads), "thread"));
  // A leaked thread's stack, or a leaked file's buffer, is not reported as a memory leak too.
  judge("memory", growth.bytes > allowed_bytes && growth.threads <= 0 && growth.files <= 0,
        rough_size(count(growth.bytes)));
}

}  // namespace

void check_lifetimes(ipc::Child& child, const std::string& table,
                     const std::function<bool()>& live) {
  constexpr std::int64_t allowed_bytes = 4096;
  std::vector<os::ResourceUsage> readings(5);
  for (os::ResourceUsage& reading : readings) {
    if (!live()) {
      return;
    }
    reading = usage_without_garbage();
  }
  report_growth(child, table, least_growth(readings), allowed_bytes,
                "with each instance that is made and destroyed");
}

void LeakTracker::begin_call() { before_ = os::own_resource_usage(); }

void LeakTracker::end_call() {
  const os::ResourceUsage after = usage_without_garbage();
  entries_.push_back({entries_.back().own + (after - before_), after});
}

void LeakTracker::report_leaks(ipc::Child& child, const std::string& table) const {
  // A history of a few numbers a step is no leak.
  constexpr std::int64_t allowed_bytes_a_call = 256;
  // The host's own records of each step pile up until they are sent.
  constexpr std::int64_t least_allowed_bytes = 32 << 10;
  const std::size_t quarter = entries_.size() / 4;
  if (entries_.size() < fewest_calls) {
    return;
  }
  std::vector<os::ResourceUsage> own;
  std::vector<os::ResourceUsage> of_process;
  for (std::size_t start = 0; start < 4 * quarter; start += quarter) {
    // Each quarter's minimum is used, since samples and pending checkpoints come and go.
    Entry least = entries_[start];
    for (const Entry& entry : std::span(entries_).subspan(start, quarter)) {
      least = {least.own.lesser(entry.own), least.of_process.lesser(entry.of_process)};
    }
    own.push_back(least.own);
    of_process.push_back(least.of_process);
  }
  report_growth(
      child, table, least_growth(own).lesser(least_growth(of_process)),
      std::max(allowed_bytes_a_call * static_cast<std::int64_t>(quarter), least_allowed_bytes),
      fmt::format("with every {} calls", quarter));
}

}  // namespace stoker::plugin_test
