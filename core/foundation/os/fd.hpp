#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "foundation/base/failure.hpp"

namespace stoker::os {

// Owns a file descriptor. All of Stoker's descriptors are close-on-exec.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int number);
  Fd(Fd&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Fd();

  // Takes ownership of a descriptor from the parent process, and makes it close-on-exec.
  static Fd inherited(int number);

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

// Returns a path by which other processes can open the same file.
std::string path_of_own_fd(const Fd& fd);

// Points every Fd at /dev/null, so that a child that a plugin has forked holds none of the run's
// locks, sockets and memory. It is safe in a signal handler.
void disown_all_fds();

struct FdPair {
  Fd near;  // the read end, for a pipe
  Fd far;
};

FdPair make_pipe();
FdPair make_socket_pair();
void set_non_blocking(const Fd& fd);

// Opens /dev/null for any closed standard descriptor, so that output can't go into another file.
void open_missing_standard_fds();

// Returns false and sets errno on failure. Blocks until all is written, even on a non-blocking fd.
bool write_fully(int fd, std::string_view bytes);

// Returns the failure "cannot ACTION: REASON", with advice for the errors that have a known cure.
Failure system_failure(const std::string& action, int code);

}  // namespace stoker::os
