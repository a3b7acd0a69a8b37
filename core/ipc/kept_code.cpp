#include "ipc/kept_code.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>
#include <map>

#include "foundation/os/memory.hpp"
#include "foundation/os/tar.hpp"
#include "ipc/launch.hpp"

namespace stoker::ipc {
namespace {

void append_code(const os::Fd& memory, std::string_view bytes) {
  if (!os::write_fully(memory.get(), bytes)) {
    throw os::system_failure("keep the run's code in memory", errno);
  }
}

os::Mapping map_code(const os::Fd& memory) {
  return {memory, 0, os::shared_memory_size(memory), os::Access::read, "the run's code"};
}

}  // namespace

KeptCode& KeptCode::of_this_process() {
  static auto& code = *new KeptCode();
  return code;
}

void KeptCode::inherit() { memory_ = os::Fd::inherited(code_fd); }

std::uint64_t KeptCode::size() const { return os::shared_memory_size(memory_); }

std::string KeptCode::archive() const {
  const os::Mapping mapping = map_code(memory_);
  return std::string(mapping.bytes().substr(0, os::read_tar(mapping.bytes()).whole_bytes));
}

void KeptCode::replace(std::string_view archive) {
  memory_ = os::make_shared_memory("stoker-code");
  ::fcntl(memory_.get(), F_SETFL, O_APPEND);
  append_code(memory_, archive);
}

void KeptCode::store(const os::Path& file) const {
  os::replace_file(file, archive(), os::Readers::owner);
}

void KeptCode::keep_if_older(const os::Path& path, double unix_time) const {
  constexpr off_t most_bytes = 16 << 20;
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_size > most_bytes ||
      static_cast<double>(status.st_mtim.tv_sec) +
              static_cast<double>(status.st_mtim.tv_nsec) / 1e9 >
          unix_time) {
    return;
  }
  const std::string name = path.lexically_normal().relative_path();
  const std::optional<std::string> content = os::try_read_file(path);
  if (content && !os::read_tar(map_code(memory_).bytes()).files.contains(name)) {
    append_code(memory_, os::tar_entry(name, *content));
  }
}

os::Path KeptCode::library(const os::Path& path) const {
  const std::string name = std::filesystem::absolute(path).lexically_normal().relative_path();
  const std::optional<std::string> today = os::try_read_file(path);
  const os::Mapping mapping = map_code(memory_);
  const os::TarContents contents = os::read_tar(mapping.bytes());
  const auto kept = contents.files.find(name);
  if (kept == contents.files.end() && today) {
    append_code(memory_, os::tar_entry(name, *today));
  }
  // The original file is preferred, since $ORIGIN and debuggers depend on its location.
  if (kept == contents.files.end() || kept->second == today) {
    return path;
  }
  // The copies stay open, since the dynamic loader tells libraries apart by their paths.
  static auto& copies = *new std::map<std::string, os::Fd>();
  os::Fd& copy = copies[name];
  if (!copy) {
    copy = os::make_shared_memory(path.filename().c_str());
    append_code(copy, kept->second);
  }
  return fmt::format("/proc/self/fd/{}", copy.get());
}

}  // namespace stoker::ipc
