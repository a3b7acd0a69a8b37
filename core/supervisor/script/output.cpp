#include "supervisor/script/output.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include <cstdlib>

namespace stoker::supervisor {
namespace {

bool is_stdout_also_stderr() {
  struct stat out {};
  struct stat errors {};
  return ::fstat(STDOUT_FILENO, &out) == 0 && ::fstat(STDERR_FILENO, &errors) == 0 &&
         out.st_dev == errors.st_dev && out.st_ino == errors.st_ino;
}

void copy_window_size(int from, const os::Fd& to) {
  if (winsize size{}; ::ioctl(from, TIOCGWINSZ, &size) == 0) {
    ::ioctl(to.get(), TIOCSWINSZ, &size);
  }
}

// Returns a pipe unless `target` is a terminal and the system has a pseudo-terminal to spare.
os::FdPair open_like(int target) {
  constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  os::Fd near(::isatty(target) == 1 ? ::posix_openpt(flags) : -1);
  os::Fd far(near && ::unlockpt(near.get()) == 0 ? ::ioctl(near.get(), TIOCGPTPEER, flags) : -1);
  termios settings{};
  if (!far || ::tcgetattr(far.get(), &settings) != 0) {
    return os::make_pipe();
  }
  ::cfmakeraw(&settings);
  ::tcsetattr(far.get(), TCSANOW, &settings);
  copy_window_size(target, near);
  return {std::move(near), std::move(far)};
}

}  // namespace

os::Fd ScriptOutput::open_stream(std::size_t root, int target) {
  os::FdPair ends = open_like(target);
  os::set_non_blocking(ends.near);
  streams_.push_back({root, target, std::move(ends.near)});
  return std::move(ends.far);
}

std::array<os::Fd, 2> ScriptOutput::open_for(std::size_t root) {
  if (is_stdout_also_stderr()) {
    return {open_stream(root, STDERR_FILENO), os::Fd()};
  }
  return {open_stream(root, STDOUT_FILENO), open_stream(root, STDERR_FILENO)};
}

void ScriptOutput::add_descriptors(std::vector<pollfd>& wanted) const {
  for (const Stream& stream : streams_) {
    wanted.push_back({stream.source.get(), POLLIN, 0});
  }
}

bool ScriptOutput::read(std::span<ChildProcess> roots, double now, bool to_the_end) {
  constexpr double store_seconds = 0.1;
  bool has_printed = false;
  for (Stream& stream : streams_) {
    // Reads are bounded, so that a script that never pauses can't starve the event loop.
    for (int reads = 0; stream.source && reads < (to_the_end        ? 400
                                                  : log_->is_full() ? 0
                                                                    : 4);
         ++reads) {
      std::array<char, 16384> piece{};
      const ssize_t count = ::read(stream.source.get(), piece.data(), piece.size());
      if (count <= 0) {
        // A pseudo-terminal gives EIO where a pipe gives its end.
        stream.source = count < 0 && errno == EAGAIN ? std::move(stream.source) : os::Fd();
        break;
      }
      has_printed = true;
      show(stream, {piece.data(), static_cast<std::size_t>(count)}, now, false);
    }
  }
  if (to_the_end || now >= next_store_time_) {
    next_store_time_ = now + store_seconds;
    store(roots, now, to_the_end);
  }
  return has_printed;
}

void ScriptOutput::show(Stream& stream, std::string_view fresh, double now, bool is_last) {
  const std::string text = log_->secrets->hide_in_piece(fresh, stream.withheld, is_last);
  if (!text.empty()) {
    log_->show_output(stream.target, text);
    stream.screen.add(text, now);
  }
}

void ScriptOutput::store(std::span<ChildProcess> roots, double now, bool is_last) {
  constexpr std::size_t remembered_bytes = 4096;
  for (ChildProcess& root : roots) {
    root.last_output.clear();
  }
  for (Stream& stream : streams_) {
    if (is_last) {
      show(stream, "", now, true);
    }
    std::string text = stream.screen.take(now);
    text += is_last ? std::exchange(stream.screen, {}).rest() : "";
    // Colours or redraws may have hidden a secret from the first search.
    log_->secrets->hide_in(text);
    ChildProcess& root = roots[stream.root];
    if (!text.empty()) {
      log_->store_output(root.log_name(), text);
    }
    stream.logged += text;
    stream.logged.erase(0, stream.logged.size() - std::min(stream.logged.size(), remembered_bytes));
    root.last_output += stream.logged + stream.screen.rest();
    copy_window_size(stream.target, stream.source);
  }
}

}  // namespace stoker::supervisor
