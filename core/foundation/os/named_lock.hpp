#pragma once

#include <optional>
#include <string>

#include "foundation/os/files.hpp"

namespace stoker::os {

// A lock among one user's processes, on all machines that share the home folder. Its file is in
// ~/.cache/stoker, or else in the temporary folder, and exists only while the lock is held.
class NamedLock {
 public:
  explicit NamedLock(const std::string& name);
  NamedLock(const NamedLock&) = delete;
  NamedLock& operator=(const NamedLock&) = delete;
  ~NamedLock();

  bool try_take();
  // Returns text such as "pid 7 on host", or "" if the holder isn't known yet.
  std::string holder() const { return try_read_file(path_).value_or(""); }

 private:
  Path path_;
  std::optional<File> held_;
};

}  // namespace stoker::os
