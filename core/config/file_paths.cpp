#include "config/file_paths.hpp"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

namespace stoker::config {
namespace {

// As in a shell, "~name" stays as it is if there is no such user.
os::Path expand_home(const std::string& written) {
  if (!written.starts_with('~')) {
    return written;
  }
  const std::size_t slash = std::min(written.find('/'), written.size());
  const std::string user = written.substr(1, slash - 1);
  const char* home = user.empty() ? std::getenv("HOME") : nullptr;
  if (home == nullptr || *home == '\0') {
    const passwd* entry = user.empty() ? ::getpwuid(::getuid()) : ::getpwnam(user.c_str());
    home = entry != nullptr ? entry->pw_dir : nullptr;
  }
  return home != nullptr ? home + written.substr(slash) : written;
}

}  // namespace

os::Path resolve_path(const std::string& written, const os::Path& base) {
  os::Path resolved;
  for (const os::Path& part : base / expand_home(written)) {
    // After a symlink, ".." means the parent of the link's target, so it can't be simplified away.
    std::error_code ignored;
    if (part == ".." && resolved.filename() != ".." &&
        !std::filesystem::is_symlink(resolved, ignored)) {
      resolved = resolved.parent_path();
    } else if (part != "." && !part.empty()) {
      resolved /= part;
    }
  }
  return resolved;
}

}  // namespace stoker::config
