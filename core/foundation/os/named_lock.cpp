#include "foundation/os/named_lock.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "foundation/base/checksum.hpp"
#include "foundation/os/network.hpp"

namespace stoker::os {
namespace {

Path folder_for_locks() {
  for (const auto& [variable, below] :
       {std::pair{"XDG_CACHE_HOME", "stoker"}, {"HOME", ".cache/stoker"}}) {
    if (const char* top = std::getenv(variable); top != nullptr && *top == '/') {
      Path folder = Path(top) / below;
      std::error_code ignored;
      std::filesystem::create_directories(folder, ignored);
      if (::access(folder.c_str(), W_OK) == 0) {
        return folder;
      }
    }
  }
  return std::filesystem::temp_directory_path();
}

}  // namespace

NamedLock::NamedLock(const std::string& name)
    : path_(folder_for_locks() / fmt::format("stoker-{}-{}.lock", ::getuid(), checksum(name))) {}

NamedLock::~NamedLock() {
  if (held_) {
    ::unlink(path_.c_str());
  }
}

bool NamedLock::try_take() {
  File file(path_, O_RDWR | O_CREAT | O_NOFOLLOW, Readers::owner);
  struct stat opened {};
  struct stat named {};
  // The previous holder may have unlinked the file after this process opened it.
  if (!file.try_lock() || ::fstat(file.fd().get(), &opened) != 0 ||
      ::stat(path_.c_str(), &named) != 0 || opened.st_ino != named.st_ino) {
    return false;
  }
  file.truncate(0);
  file.write(fmt::format("pid {} on {}", ::getpid(), host_name()));
  held_.emplace(std::move(file));
  return true;
}

}  // namespace stoker::os
