#include "host/plugin/plugin_log.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "foundation/base/text.hpp"
#include "foundation/os/clock.hpp"
#include "host/plugin/png.hpp"
#include "ipc/scalars.hpp"

namespace stoker::plugin {

PluginLog::PluginLog(ipc::Child& child)
    : child_(&child),
      folder_(child.role() == "tracker" || child.rank() != 0 ? "" : child.job().folder) {}

void PluginLog::scalar(std::string_view name, double value) {
  constexpr std::size_t most_waiting_bytes = 65536;
  if (!keeps()) {
    return;
  }
  std::unique_lock lock(mutex_);
  ipc::append_scalar(scalars_, step_.load(std::memory_order_relaxed), name, value);
  if (scalars_.size() > most_waiting_bytes) {
    lock.unlock();
    flush();
  }
}

bool PluginLog::flush() {
  const std::scoped_lock lock(mutex_);
  if (scalars_.empty()) {
    return false;
  }
  child_->queue(ipc::LoggedScalars{os::unix_seconds(), scalars_});
  scalars_.clear();
  return true;
}

void PluginLog::record(const char* type, const std::string& name, const Value& details) {
  Value body = Value::table({{"type", type}, {"step", step_.load()}, {"name", name}});
  for (const auto& [key, value] : details.entries()) {
    body.set(key, value);
  }
  child_->record(std::move(body));
  child_->channel().flush();
}

os::Path PluginLog::new_path(const std::string& name, const std::string& extension) {
  os::make_folders(folder_ / "artifacts");
  return fmt::format("artifacts/{}-step-{}-{}-{}-{}{}", as_plain_name(name), step_.load(),
                     child_->job().place.attempt, ::getpid(), ++files_, extension);
}

void PluginLog::text(const std::string& name, const std::string& text) {
  if (keeps()) {
    record("text", name, Value::table({{"text", text}}));
  }
}

void PluginLog::image(const std::string& name, const std::uint8_t* pixels, std::uint32_t height,
                      std::uint32_t width, std::uint32_t channels) {
  const std::string png = encode_png(pixels, height, width, channels);
  if (keeps()) {
    const os::Path path = new_path(name, ".png");
    os::File(folder_ / path, O_WRONLY | O_CREAT | O_TRUNC).write(png);
    record("image", name,
           Value::table({{"file", path.string()}, {"width", width}, {"height", height}}));
  }
}

void PluginLog::file(const std::string& name, const os::Path& source) {
  constexpr std::size_t piece_bytes = 1U << 20U;
  if (!keeps()) {
    return;
  }
  const os::File original(source, O_RDONLY);
  const os::Path path = new_path(name, source.extension());
  const os::File copy(folder_ / path, O_WRONLY | O_CREAT | O_TRUNC);
  for (std::string piece; original.read_more(piece, piece_bytes); piece.clear()) {
    copy.write(piece);
    child_->status().main.advance();
  }
  record("file", name, Value::table({{"file", path.string()}}));
}

}  // namespace stoker::plugin
