#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>

#include "foundation/os/files.hpp"
#include "ipc/child.hpp"

namespace stoker::plugin {

// Passes what plugins log, from any thread, to the journal. It drops everything on ranks other than
// 0, and where no run is being stored, such as in the probe.
class PluginLog {
 public:
  explicit PluginLog(ipc::Child& child);

  // Sets the step that later entries belong to.
  void set_step(std::uint64_t step) { step_.store(step, std::memory_order_relaxed); }
  void set_muted(bool is_muted) { is_muted_ = is_muted; }

  void scalar(std::string_view name, double value);
  // Queues the waiting scalars on the channel. Returns false if there were none.
  bool flush();

  void text(const std::string& name, const std::string& text);
  void image(const std::string& name, const std::uint8_t* pixels, std::uint32_t height,
             std::uint32_t width, std::uint32_t channels);
  void file(const std::string& name, const os::Path& source);

 private:
  bool keeps() const { return !folder_.empty() && !is_muted_; }
  // Returns an unused path, relative to the run's folder.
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
