#include "host/plugin/python_helper.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "foundation/base/units.hpp"
#include "foundation/os/install.hpp"
#include "foundation/os/signals.hpp"
#include "foundation/os/spawn.hpp"

namespace stoker::plugin {

void PythonHelper::start(const std::string& interpreter) {
  os::FdPair sockets = os::make_socket_pair();
  try {
    pid_ = os::spawn({.program = interpreter,
                      .arguments = {interpreter, os::installed_path("python/tracker_helper.py")},
                      .fds = {-1, STDERR_FILENO, STDERR_FILENO, sockets.far.get()},
                      .blocked_signals = os::request_signals()});
  } catch (const Failure& failure) {
    throw bad_input(
        fmt::format("it needs Python, but {}; activate an environment, or set python.executable",
                    failure.what()));
  }
  socket_ = std::move(sockets.near);
}

void PythonHelper::give_up(const std::string& why) {
  socket_ = os::Fd();
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
  throw Failure(Failure::Kind::transient, "its Python process " + why);
}

const std::string& PythonHelper::call(const std::string& interpreter, const std::string& request,
                                      double timeout_seconds,
                                      const std::function<void()>& progress) {
  constexpr double import_seconds = 120;
  if (!socket_) {
    start(interpreter);
  }
  os::write_fully(socket_.get(), request + "\n");
  answer_.clear();
  // Seconds are counted, and not read from a clock, so that a suspension doesn't use them up.
  for (int seconds = 0; !answer_.ends_with('\n');) {
    progress();
    if (pollfd wanted{socket_.get(), POLLIN, 0}; ::poll(&wanted, 1, 1000) <= 0) {
      if (++seconds > timeout_seconds + import_seconds) {
        give_up("has not answered for " + rough_duration(seconds));
      }
      continue;
    }
    std::array<char, 4096> piece{};
    const ssize_t count = TEMP_FAILURE_RETRY(::read(socket_.get(), piece.data(), piece.size()));
    if (count <= 0) {
      give_up("has died");
    }
    answer_.append(piece.data(), static_cast<std::size_t>(count));
  }
  return answer_;
}

}  // namespace stoker::plugin
