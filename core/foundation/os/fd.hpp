#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "foundation/base/failure.hpp"

namespace stoker::os {

// The one owner of a file descriptor. All of ours are close-on-exec.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int number);
  Fd(Fd&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd();

  // Takes over one that the parent passed, and keeps it from our own children.
  static Fd inherited(int number);

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

// In a child that a plugin has forked: points every Fd at /dev/null, so that the child holds none
// of the run's locks, sockets and memory. Safe in a signal handler.
void disown_all_fds();

struct FdPair {
  Fd near;  // of a pipe, the end to read
  Fd far;
};

FdPair make_pipe();
FdPair make_socket_pair();
void set_non_blocking(const Fd& fd);

// Otherwise the first file opened would receive whatever is printed.
void open_missing_standard_fds();

// False, with errno set, on failure. Waits for room, on a non-blocking fd too.
bool write_fully(int fd, std::string_view bytes);

// "cannot ACTION: REASON", with the cure for the reasons that have one.
Failure system_failure(const std::string& action, int code);

}  // namespace stoker::os
