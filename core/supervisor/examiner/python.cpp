#include "supervisor/examiner/python.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>

#include "foundation/os/clock.hpp"
#include "foundation/os/files.hpp"
#include "foundation/os/signals.hpp"

namespace stoker::examiner {
namespace {

template <class IsWhole>
std::string ask_thread(pid_t pid, pid_t thread, int signal, const std::string& file,
                       IsWhole is_whole) {
  constexpr double patience_seconds = 1;
  os::signal_thread(pid, thread, signal);
  std::string before;
  for (const double deadline = os::steady_seconds() + patience_seconds;
       os::steady_seconds() < deadline;) {
    os::sleep_seconds(0.01);
    std::string text = os::try_read_file(file).value_or("");
    if (!text.empty() && is_whole(text, before)) {
      return text;
    }
    before = std::move(text);
  }
  return "";
}

}  // namespace

std::string python_stacks(pid_t pid, const ipc::ProcessStatus& status, bool is_stopped) {
  const ipc::PythonStacks& python = status.python;
  if (python.signal == 0) {
    return "";
  }
  const std::string file = fmt::format("/proc/{}/fd/{}", pid, python.fd.load());
  // A script may have closed the descriptor, and opened a file of its own under that number.
  if (std::error_code ignored;
      !std::filesystem::read_symlink(file, ignored).string().starts_with("/memfd:stoker-stacks")) {
    return "";
  }
  if (status.crash_signal != 0) {
    return os::try_read_file(file).value_or("");
  }
  if (is_stopped || ::truncate(file.c_str(), 0) != 0) {
    return is_stopped ? "None: the process is stopped." : "None: they cannot be read.";
  }
  const pid_t thread = python.thread != 0 ? python.thread.load() : status.script.observer_thread;
  std::string text = ask_thread(pid, thread, python.signal, file,
                                [](const auto& now, const auto&) { return now.back() == '\0'; });
  if (text.empty()) {
    // Some thread is keeping the GIL, so no Python code runs and the frames can't change.
    text = "A thread holds the GIL. These stacks show the innermost call first.\n" +
           ask_thread(pid, thread, python.dump_signal(), file, std::equal_to<>());
  }
  std::erase(text, '\0');
  return text;
}

}  // namespace stoker::examiner
