// `stoker-examiner PARENT` takes the stacks of a run's processes. See ipc/examination.hpp.

#include <algorithm>
#include <csignal>

#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/reaper.hpp"
#include "ipc/examination.hpp"
#include "ipc/launch.hpp"
#include "supervisor/examiner/motion.hpp"
#include "supervisor/examiner/python.hpp"
#include "supervisor/examiner/threads.hpp"

namespace stoker::examiner {
namespace {

// Repeated frames are merged, since a recursion that overflowed the stack would fill the report.
Value frames_of(const Thread& thread, Symbols& symbols) {
  Value frames = Value::list();
  const std::vector<std::uintptr_t>& addresses = thread.addresses;
  for (auto at = addresses.begin(); at != addresses.end();) {
    const auto next = std::find_if(at, addresses.end(), [&](auto other) { return other != *at; });
    frames.push(symbols.describe(*at) +
                (next - at > 1 ? ", " + std::to_string(next - at) + " times" : ""));
    at = next;
  }
  return frames;
}

Value examine(const ipc::Subject& subject, ipc::ProcessStatus* status) {
  const pid_t pid = subject.pid;
  Value found = Value::table({{"label", subject.label}, {"pid", pid}});
  std::vector<Thread> threads = threads_of(pid);
  Symbols symbols(pid);
  for (Thread& thread : threads) {
    Value entry = Value::table({{"id", thread.id}, {"name", thread.name}, {"state", thread.state}});
    if (status != nullptr && status->crash.thread == thread.id) {
      entry.set("crashed", true);
      copy_trace(status->crash, thread);
    }
    if (thread.addresses.empty() && !trace_from_outside(thread, symbols)) {
      if (status != nullptr && status->answers_traces) {
        trace_from_inside(pid, thread, status->asked, subject.will_fail);
      } else {
        thread.note = "no stack: ptrace is not allowed";
      }
    }
    entry.set("frames", frames_of(thread, symbols));
    if (!thread.note.empty()) {
      entry.set("note", thread.note);
    }
    found.slot("threads").push(entry);
  }
  if (threads.empty()) {
    found.set("note", "it is gone");
  } else if (status != nullptr) {
    if (const std::string python = python_stacks(pid, *status, threads.front().state == "stopped");
        !python.empty()) {
      found.set("python", python);
    }
  }
  return found;
}

void examine_all() {
  const ipc::SharedBoard board(os::Fd::inherited(ipc::examined_board_fd));
  const auto job = ipc::read_shared<ipc::ExaminerJob>(os::Fd::inherited(ipc::subjects_fd));
  if (job.watch_seconds > 0) {
    report_motion(job, board);
    return;
  }
  for (const ipc::Subject& subject : job.subjects) {
    Value found = Value::table({{"label", subject.label}, {"pid", subject.pid}});
    try {
      found = examine(subject, subject.status ? &board.status(*subject.status) : nullptr);
    } catch (const Failure& failure) {
      found.set("note", failure.what());
    }
    os::write_fully(ipc::findings_fd, to_json(found) + "\n");
  }
}

}  // namespace
}  // namespace stoker::examiner

int main(int count, char** words) {
  using namespace stoker;
  if (count != 2 ||
      !os::follow_parent(static_cast<pid_t>(parse_count(words[1]).value_or(0)), SIGKILL)) {
    return 2;
  }
  examiner::examine_all();
  return 0;
}
