#include "foundation/os/fd.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <system_error>

namespace stoker::os {
namespace {

// Marks which descriptors an Fd owns. Stoker opens its descriptors early, so their numbers are low.
std::array<std::atomic<bool>, 4096> owned_fds;

void mark_owned(int number, bool owned) {
  if (static_cast<std::size_t>(number) < owned_fds.size()) {
    owned_fds[static_cast<std::size_t>(number)] = owned;
  }
}

std::string_view cure_for(int code) {
  switch (code) {
    case ENOSPC:
    case EDQUOT: return "; free some space";
    case EFBIG: return "; raise the limit on file size (ulimit -f)";
    case EMFILE: return "; raise the limit on open files (ulimit -n)";
    case ENOMEM: return "; free some memory, or raise the limit (ulimit -v)";
    case EACCES: return "; check its owner and permissions";
    case EROFS: return "; choose a writable place";
    default: return "";
  }
}

}  // namespace

Fd::Fd(int number) : number_(number) { mark_owned(number, true); }

Fd::~Fd() {
  if (number_ >= 0) {
    mark_owned(number_, false);
    ::close(number_);
  }
}

Fd Fd::inherited(int number) {
  if (::fcntl(number, F_SETFD, FD_CLOEXEC) != 0) {
    throw system_failure(fmt::format("take over descriptor {} from the supervisor", number), errno);
  }
  return Fd(number);
}

void disown_all_fds() {
  const int nothing = ::open("/dev/null", O_RDWR | O_CLOEXEC);
  for (int number = 0; number < static_cast<int>(owned_fds.size()); ++number) {
    if (owned_fds[static_cast<std::size_t>(number)] && ::dup3(nothing, number, O_CLOEXEC) < 0) {
      ::close(number);
    }
  }
  ::close(nothing);
}

std::string path_of_own_fd(const Fd& fd) {
  return "/proc/" + std::to_string(::getpid()) + "/fd/" + std::to_string(fd.get());
}

FdPair make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw system_failure("create a pipe", errno);
  }
  return {Fd(ends[0]), Fd(ends[1])};
}

FdPair make_socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw system_failure("create a socket pair", errno);
  }
  return {Fd(ends[0]), Fd(ends[1])};
}

void set_non_blocking(const Fd& fd) {
  ::fcntl(fd.get(), F_SETFL, ::fcntl(fd.get(), F_GETFL) | O_NONBLOCK);
}

void open_missing_standard_fds() {
  for (int number = STDIN_FILENO; number <= STDERR_FILENO; ++number) {
    if (::fcntl(number, F_GETFD) < 0) {
      ::open("/dev/null", O_RDWR);  // not close-on-exec: children inherit it
    }
  }
}

bool write_fully(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd wanted{fd, POLLOUT, 0};
      ::poll(&wanted, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

Failure system_failure(const std::string& action, int code) {
  return failed(fmt::format("cannot {}: {}{}", action, std::generic_category().message(code),
                            cure_for(code)));
}

}  // namespace stoker::os
