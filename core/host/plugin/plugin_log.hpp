#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>

#include "foundation/os/files.hpp"
#include "ipc/child.hpp"

namespace stoker::plugin {

// What plugins log. Where no run is being stored, as in the probe, and for other ranks than the
// first, it is dropped. Any thread.
class PluginLog {
 public:
  explicit PluginLog(ipc::Child& child);

  // What is logged from now on belongs to it.
  void set_step(std::uint64_t step) { step_.store(step, std::memory_order_relaxed); }
  // While this is set, all is dropped.
  void set_muted(bool is_muted) { is_muted_ = is_muted; }

  void scalar(std::string_view name, double value);
  // Passes the scalars so far to the channel's queue. False if there were none.
  bool flush();

  void text(const std::string& name, const std::string& text);
  void image(const std::string& name, const std::uint8_t* pixels, std::uint32_t height,
             std::uint32_t width, std::uint32_t channels);
  void file(const std::string& name, const os::Path& source);

 private:
  bool keeps() const { return !folder_.empty() && !is_muted_; }
  // Relative to the run's folder, and never used before.
  os::Path new_path(const std::string& name, const std::string& extension);
  void record(const char* type, const std::string& name, const Value& details);

  ipc::Child* child_;
  os::Path folder_;
  std::atomic<std::uint64_t> step_ = 0;
  std::atomic<std::uint64_t> files_ = 0;
  std::atomic<bool> is_muted_ = false;
  std::mutex mutex_;
  std::string scalars_;
};

}  // namespace stoker::plugin
