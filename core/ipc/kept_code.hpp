// The user's own code as it was at the launch: Python source files and native plugins.
//
// It is a tar archive in shared memory, which the supervisor owns and its children append to. An
// entry's name is the file's absolute path without the first slash. The first entry of a name
// counts, so processes that keep a file at the same moment agree without a lock. Python's side is
// stoker/_user_code/kept_code.py.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "foundation/os/files.hpp"

namespace stoker::ipc {

class KeptCode {
 public:
  // The supervisor's archive starts empty. A child must call inherit() first.
  static KeptCode& of_this_process();
  void inherit();

  const os::Fd& fd() const { return memory_; }
  std::uint64_t size() const;
  // Returns the archive, without any entry that is still being written.
  std::string archive() const;
  // Replaces the archive for the children that start from now on.
  void replace(std::string_view archive);
  // Only the owner may read the file, since source files may hold passwords.
  void store(const os::Path& file) const;

  // Keeps a file that isn't kept yet. A file that has changed since `unix_time` is left out, since
  // the run itself may have generated it.
  void keep_if_older(const os::Path& path, double unix_time) const;

  // Returns a path from which the kept version of a library loads, and keeps the library if that
  // has not been done yet.
  os::Path library(const os::Path& path) const;

 private:
  KeptCode() { replace(""); }

  os::Fd memory_;
};

}  // namespace stoker::ipc
