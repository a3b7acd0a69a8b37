#include "supervisor/examiner/motion.hpp"

#include <elf.h>
#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <set>

#include "foundation/base/checksum.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/os/files.hpp"
#include "supervisor/examiner/threads.hpp"

namespace stoker::examiner {
namespace {

struct ThreadCounters {
  std::uint64_t cpu_ns = 0;
  std::uint64_t bytes = 0;  // read and written
  std::uint64_t page_faults = 0;
  std::uint64_t wakes = 0;
  bool is_running = false;
  bool waits_for_an_event = false;  // it is blocked, but not in a sleep or on a lock
};

std::vector<std::string> words_in(const os::Path& file) {
  const std::string line = os::try_read_file(file).value_or("");
  return split(trim(std::string_view(line).substr(line.rfind(')') + 1)), ' ');
}

std::uint64_t cpu_ns_of(const os::Path& task) {
  return parse_count(words_in(task / "schedstat").front()).value_or(0);
}

// `call` has the system call's number and its arguments.
bool is_sleep_or_lock(const std::vector<std::string>& call) {
  const std::uint64_t number = parse_count(call.front()).value_or(UINT64_MAX);
  // Python 3.10 sleeps in a select without descriptors.
  return number == SYS_futex || number == SYS_clock_nanosleep || number == SYS_nanosleep ||
         number == SYS_restart_syscall || (number == SYS_pselect6 && call.at(1) == "0x0");
}

std::map<pid_t, ThreadCounters> counters_of(pid_t pid) {
  constexpr std::size_t minor_faults = 7;
  std::map<pid_t, ThreadCounters> counters;
  const os::Path tasks = fmt::format("/proc/{}/task", pid);
  for (const std::string& name : os::names_in(tasks)) {
    const os::Path task = tasks / name;
    const std::vector<std::string> stat = words_in(task / "stat");
    const std::string io = os::try_read_file(task / "io").value_or("");
    const std::string status = os::try_read_file(task / "status").value_or("");
    const std::vector<std::string> call = words_in(task / "syscall");
    if (stat.size() > minor_faults) {
      counters[static_cast<pid_t>(parse_count(name).value_or(0))] = {
          cpu_ns_of(task),
          number_after(io, "rchar:").value_or(0) + number_after(io, "wchar:").value_or(0),
          parse_count(stat[minor_faults]).value_or(0),
          number_after(status, "voluntary_ctxt_switches:").value_or(0),
          stat.front() == "R",
          call.front() != "running" && !is_sleep_or_lock(call)};
    }
  }
  return counters;
}

std::uint64_t hash_of_registers(pid_t thread) {
  std::string bytes;
  for (const long set : {NT_PRSTATUS, NT_PRFPREG}) {
    std::array<char, 1024> registers{};
    iovec place{registers.data(), registers.size()};
    ::ptrace(PTRACE_GETREGSET, thread, set, &place);
    bytes.append(registers.data(), registers.size());
  }
  return hash_bytes(bytes);
}

// A computation keeps reaching new states, and a loop that waits goes through the same few.
bool spins(pid_t pid, pid_t thread) {
  constexpr std::size_t samples = 400;
  constexpr std::size_t most_states = samples / 4;
  constexpr std::uint64_t least_ns_between = 50'000;
  const os::Path task = fmt::format("/proc/{}/task/{}", pid, thread);
  const double deadline = os::steady_seconds() + 5;
  std::set<std::uint64_t> states;
  std::size_t taken = 0;
  std::uint64_t cpu_ns = 0;
  const auto sample = [&] {
    states.insert(hash_of_registers(thread));
    // On a busy machine, the thread may not have run since the last sample.
    const std::uint64_t before = std::exchange(cpu_ns, cpu_ns_of(task));
    taken += cpu_ns - before >= least_ns_between ? 1 : 0;
  };
  while (taken < samples && states.size() <= most_states && os::steady_seconds() < deadline &&
         seize(thread) && while_paused(thread, sample)) {
    os::sleep_seconds(0.0001);
  }
  return taken == samples;
}

// The driver waits by spinning, with counters and clocks. Its compiler is another library.
bool is_in_gpu_driver(pid_t thread, const Symbols& symbols) {
  Thread traced;
  traced.id = thread;
  trace_from_outside(traced, symbols);
  for (const std::uintptr_t address : traced.addresses) {
    const std::string_view library = symbols.library_at(address);
    if (!library.starts_with("libc.") && !library.starts_with("libstdc++") &&
        !library.starts_with("[vdso")) {
      return library.starts_with("libcuda.so");
    }
  }
  return false;
}

class WatchedProcess {
 public:
  WatchedProcess(const ipc::Subject& subject, const ipc::SharedBoard& board)
      : subject_(&subject),
        script_(subject.status ? &board.status(*subject.status).script : nullptr),
        motion_(script_ != nullptr ? script_->motion : 0),
        before_(counters_of(subject.pid)) {}

  // Returns whether the counters alone show motion. They cost the process nothing.
  bool compare_counters(double seconds) {
    constexpr double busy_share = 0.1;
    constexpr double heavy_bytes_per_second = 65536;
    const std::map<pid_t, ThreadCounters> now = counters_of(subject_->pid);
    bool moves =
        !subject_->is_background && (now.empty() || (is_python() && script_->motion != motion_));
    std::uint64_t all_bytes = 0;
    for (const auto& [thread, after] : now) {
      if (is_python() && thread == script_->observer_thread) {
        continue;
      }
      const ThreadCounters& before = before_[thread];
      const std::uint64_t bytes = after.bytes - before.bytes;
      const std::uint64_t touched = (after.page_faults - before.page_faults) * os::page_size();
      const bool has_woken = after.wakes != before.wakes && after.waits_for_an_event;
      moves = moves || (is_foreground(thread) && (bytes > 0 || has_woken));
      all_bytes += bytes + touched;
      if (static_cast<double>(after.cpu_ns - before.cpu_ns) / 1e9 > busy_share * seconds ||
          (before.is_running && after.is_running)) {
        busy_.push_back(thread);
      }
    }
    return moves || static_cast<double>(all_bytes) > heavy_bytes_per_second * seconds;
  }

  Value look_at_busy_threads() const {
    const pid_t pid = subject_->pid;
    if (busy_.empty()) {
      return finding(false);
    }
    const Symbols symbols(pid);
    std::vector<pid_t> others = busy_;
    const bool waits_for_device =
        std::erase_if(others, [&](pid_t each) { return is_in_gpu_driver(each, symbols); }) > 0;
    // NCCL's own threads poll while the device hangs, so only the foreground counts then.
    const bool moves = std::ranges::any_of(others, [&](pid_t each) {
      return (!waits_for_device || (is_python() && is_foreground(each))) && !spins(pid, each);
    });
    return finding(moves, waits_for_device && !moves);
  }

  Value finding(bool moves, bool waits_for_device = false) const {
    return Value::table(
        {{"pid", subject_->pid}, {"moves", moves}, {"waits_for_device", waits_for_device}});
  }

 private:
  bool is_python() const { return script_ != nullptr && script_->observer_thread != 0; }

  bool is_foreground(pid_t thread) const {
    if (subject_->is_background || !is_python()) {
      return !subject_->is_background;
    }
    return thread == subject_->pid ? script_->activity < STOKER_SCRIPT_WAITING_FOR_DATA
                                   : std::ranges::count(script_->foreground_threads, thread) > 0;
  }

  const ipc::Subject* subject_;
  const stoker_script_status* script_;
  std::uint64_t motion_;
  std::map<pid_t, ThreadCounters> before_;
  std::vector<pid_t> busy_;
};

}  // namespace

void report_motion(const ipc::ExaminerJob& job, const ipc::SharedBoard& board) {
  const double start = os::steady_seconds();
  std::vector<WatchedProcess> processes;
  processes.reserve(job.subjects.size());
  for (const ipc::Subject& subject : job.subjects) {
    processes.emplace_back(subject, board);
  }
  os::sleep_seconds(job.watch_seconds);
  std::vector<bool> moves;
  moves.reserve(processes.size());
  for (WatchedProcess& process : processes) {
    moves.push_back(process.compare_counters(os::steady_seconds() - start));
  }
  // Threads are interrupted only until some motion is known.
  bool is_known = std::ranges::count(moves, true) > 0;
  std::string lines;
  for (std::size_t at = 0; at < processes.size(); ++at) {
    const Value found =
        is_known ? processes[at].finding(moves[at]) : processes[at].look_at_busy_threads();
    is_known = is_known || found["moves"].boolean();
    lines += to_json(found) + "\n";
  }
  os::write_fully(ipc::findings_fd, lines);
}

}  // namespace stoker::examiner
