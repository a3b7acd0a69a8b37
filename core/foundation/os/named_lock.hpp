#pragma once

#include <optional>
#include <string>

#include "foundation/os/files.hpp"

namespace stoker::os {

// Among one user's processes, on all machines that share the home folder. It is a file under
// ~/.cache/stoker, or else among the temporary files, and is there only while it is held.
class NamedLock {
 public:
  explicit NamedLock(const std::string& name);
  NamedLock(const NamedLock&) = delete;
  NamedLock& operator=(const NamedLock&) = delete;
  ~NamedLock();

  bool try_take();
  // "pid 7 on host", or "" if that isn't known yet.
  std::string holder() const { return try_read_file(path_).value_or(""); }

 private:
  Path path_;
  std::optional<File> held_;
};

}  // namespace stoker::os
