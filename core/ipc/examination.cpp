#include "ipc/examination.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/install.hpp"
#include "foundation/os/signals.hpp"
#include "foundation/os/spawn.hpp"
#include "ipc/launch.hpp"

namespace stoker::ipc {
namespace {

std::string frames_text(const Value& thread, std::size_t most) {
  std::string text;
  std::size_t number = 0;
  for (const Value& frame : thread["frames"].items()) {
    if (number == most) {
      return text + "    ...\n";
    }
    text += fmt::format("    #{:<2} {}\n", number++, frame.text());
  }
  return thread.has("note") ? text + "    (" + thread["note"].text() + ")\n" : text;
}

std::string indented(std::string_view lines) {
  std::string text;
  for (const std::string& line : split(trim(lines), '\n')) {
    text += line.empty() ? "" : "    " + line + "\n";
  }
  return text;
}

// faulthandler marks the thread that has crashed, and ends each thread's stack with an empty line.
std::string crashed_python_frames(const std::string& stacks) {
  const std::size_t mark = stacks.find("Current thread");
  if (mark == std::string::npos) {
    return "";
  }
  const std::size_t start = std::min(stacks.find('\n', mark), stacks.size());
  std::string text;
  for (const std::string& line :
       split(stacks.substr(start, stacks.find("\n\n", start) - start), '\n')) {
    if (line.find("/python/stoker/") != std::string::npos) {
      break;
    }
    text += indented(line);
  }
  return text;
}

}  // namespace

Examination::Examination(const ExaminerJob& request, const SharedBoard& board)
    : findings_(os::make_shared_memory("stoker-stacks")) {
  const os::Fd job = share_bytes(pack(request));
  pid_ = os::spawn({.program = os::installed_path("examiner"),
                    .arguments = {"stoker-examiner", std::to_string(::getpid())},
                    // If this were set, elfutils would ask a server for debug information.
                    .environment = {{"DEBUGINFOD_URLS", ""}},
                    .fds = {job.get(), findings_.get(), -1, board.fd().get()},
                    .blocked_signals = os::request_signals()});
}

Value Examination::findings() const {
  const os::Mapping mapping(findings_, 0, os::shared_memory_size(findings_), os::Access::read,
                            "the stacks");
  Value processes = Value::list();
  for (const std::string& line : split(mapping.bytes(), '\n')) {
    if (std::optional<Value> process = parse_json(line)) {
      processes.push(std::move(*process));
    }
  }
  return processes;
}

std::string stacks_text(const Value& findings) {
  std::string text;
  for (const Value& process : findings.items()) {
    text += fmt::format("{}{} (pid {}){}\n", text.empty() ? "" : "\n", process["label"].text(),
                        process["pid"].count(),
                        process.has("note") ? ": " + process["note"].text() : "");
    text += process.has("python") ? "  Python\n" + indented(process["python"].text()) : "";
    for (const Value& thread : process["threads"].items()) {
      text += fmt::format("  thread {} \"{}\", {}\n{}", thread["id"].count(), thread["name"].text(),
                          thread.has("crashed") ? "crashed" : thread["state"].text(),
                          frames_text(thread, thread["frames"].items().size()));
    }
  }
  return text;
}

std::string crash_stack_text(const Value& findings) {
  for (const Value& process : findings.items()) {
    for (const Value& thread : process["threads"].items()) {
      if (thread.has("crashed")) {
        const std::vector<Value>& frames = thread["frames"].items();
        const auto boundary = std::ranges::find_if(frames, [](const Value& frame) {
          return frame.text().find("stoker::detail::") != std::string::npos;
        });
        // The boundary frame is kept, since the plugin's own code may be inlined into it.
        const std::string python = crashed_python_frames(process["python"].text_or(""));
        return frames_text(thread, std::min<std::size_t>(
                                       static_cast<std::size_t>(boundary - frames.begin()) + 1,
                                       python.empty() ? 12 : 4)) +
               python;
      }
    }
  }
  return "";
}

}  // namespace stoker::ipc
