// The board is shared memory in which each child's working threads show what they are doing, and in
// which the supervisor passes on requests. All zeros is a valid board.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "foundation/os/futex.hpp"
#include "foundation/os/memory.hpp"
#include "ipc/collectives.hpp"
#include "ipc/sample_id.hpp"
#include "stoker/internal/script.h"

namespace stoker::ipc {

enum class Phase : std::uint32_t {
  starting,
  running,  // a script, before its first step
  training,
  evaluating,
  reading,
  saving,
  delivering,
  waiting_for_device,
  in_signal_hook,
  in_foreign_handler,
  in_shutdown_hook,
  in_destructor,
  exiting,
  // In the phases from here on, the thread waits for others, and is never blamed for a hang.
  idle,
  waiting_for_data,
  waiting_for_save,
  waiting_for_journal,
  waiting_for_ranks,
};

std::string_view phase_name(Phase phase);
inline bool is_waiting(Phase phase) { return phase >= Phase::idle; }

class alignas(128) ThreadStatus {
 public:
  void enter(Phase phase) {
    phase_.store(phase, std::memory_order_relaxed);
    advance();
  }
  // The increment isn't atomic, which is cheaper. Readers only check that the count has changed.
  void advance() { progress_.store(progress() + 1, std::memory_order_relaxed); }
  void begin_sample(const SampleId& sample) {
    set_.store(sample.set, std::memory_order_relaxed);
    index_.store(sample.index, std::memory_order_relaxed);
    pass_.store(sample.pass, std::memory_order_relaxed);
    name_[0].store(0, std::memory_order_relaxed);
    advance();
  }
  // Names the sample that is being read. A name that is too long loses its start.
  void name_sample(std::string_view name);
  // `number` identifies the config table of the plugin that the thread is in, or is 0 for none.
  void set_plugin(std::uint32_t number) { plugin_.store(number, std::memory_order_relaxed); }

  Phase phase() const { return phase_.load(std::memory_order_relaxed); }
  std::uint64_t progress() const { return progress_.load(std::memory_order_relaxed); }
  std::uint32_t plugin() const { return plugin_.load(std::memory_order_relaxed); }
  SampleId sample() const { return {set_, index_, pass_}; }
  std::string sample_name() const;

 private:
  std::atomic<Phase> phase_;
  std::atomic<std::uint32_t> plugin_;
  std::atomic<std::uint64_t> progress_;
  std::atomic<std::uint64_t> set_;
  std::atomic<std::uint64_t> index_;
  std::atomic<std::uint64_t> pass_;
  std::array<std::atomic<char>, 472> name_;
};

// A stack trace that a thread has taken of itself.
struct Trace {
  std::atomic<pid_t> thread;
  os::FutexWord depth;  // 0 until the trace is complete
  // The first address is the interrupted instruction, and the rest are return addresses.
  std::array<std::uintptr_t, 128> addresses;
};

// Copies the `stacks_` fields of stoker/internal/interpreter.h. They are zero in a native process.
struct PythonStacks {
  std::atomic<int> signal;
  std::atomic<pid_t> thread;
  std::atomic<int> fd;

  int dump_signal() const { return signal - 1; }
};

struct ProcessStatus {
  ThreadStatus main;
  // `relay` and `saver` show the phase `starting` until their first job.
  ThreadStatus relay;
  ThreadStatus saver;

  std::atomic<pid_t> relay_thread;
  // This is true if the process blames its error on the sample that it read last.
  std::atomic<bool> blames_sample;
  std::atomic<bool> has_delivered;  // true once a tracker has delivered records

  // This is a rank's latest step whose hooks have also returned, or else its checkpoint's step.
  std::atomic<std::uint64_t> finished_step;
  // This is false until the rank has finished a step, and after a failure that a save would repeat.
  std::atomic<bool> can_be_saved;

  CollectiveLog collectives;
  std::atomic<std::uint64_t> own_collectives;  // issued in the model's own process group

  std::atomic<bool> answers_traces;
  Trace asked;
  PythonStacks python;

  // A process that crashes fills these in, and stops itself until it has been examined.
  Trace crash;
  std::atomic<int> crash_signal;
  std::atomic<bool> crash_examined;

  // These serve a script's processes, most of which are not the supervisor's children.
  stoker_script_status script;
  std::atomic<int> exit_code;
  std::atomic<int> exit_signal;
  std::atomic<bool> has_exited;
};

// A script's processes take their places on the board by themselves.
struct ScriptBoard {
  static constexpr std::size_t most_processes = 1024;
  // This variable has the supervisor's pid, its descriptor of the board, and the root's place.
  static constexpr const char* variable = "STOKER_SCRIPT";

  std::array<std::atomic<pid_t>, most_processes> owners;  // 0 marks a free place
  unsigned roots;   // the first places are for the processes that the supervisor starts
  int messages_fd;  // in the supervisor
  bool allows_fork;
  bool denies_fork;
  bool is_debugged;
};

// A ProcessStatus follows for each child: the ranks and then loaders, the probe, or the trackers.
struct alignas(128) Board {
  using BySignal = std::array<std::atomic<std::uint32_t>, 32>;

  // This futex changes, and wakes every relay thread, when any of the next six fields changes.
  os::FutexWord change_count;
  std::atomic<int> stop_signal;
  BySignal signals_received;
  BySignal handlers_due;  // for signals that don't stop the run
  std::atomic<std::uint32_t> saves_requested;
  std::atomic<std::uint64_t> journal_bytes;  // how much of the journal trackers may read
  std::atomic<bool> journal_closed;

  std::atomic<std::uint64_t> snapshot_request;  // the number of the snapshot that is wanted
  std::atomic<bool> has_freed_snapshots;
  std::atomic<std::uint32_t> stopping_signals;  // one bit for each signal
  std::atomic<std::uint32_t> banned_samples;    // changes when a sample is banned
  std::atomic<bool> has_failed;                 // tells ranks to stop waiting for each other

  // The node's first rank publishes its latest step and epoch here, or else its checkpoint's.
  alignas(128) std::atomic<std::uint64_t> step;
  std::atomic<std::uint64_t> epoch;
  std::atomic<std::uint64_t> batches;  // batches that the first rank has used in this attempt
  std::atomic<bool> has_stepped;       // true once this attempt has run a training batch

  ScriptBoard script;

  // The functions below are safe in a signal handler.
  void announce();
  // Only the first request sets `stop_signal`.
  void request_stop(int signal);
  bool stops_on(int signal) const;
  // Counts a signal for the hooks. A stop signal counts only once, however often it arrives.
  void note_signal(int signal);
};

class SharedBoard {
 public:
  explicit SharedBoard(std::size_t processes);
  explicit SharedBoard(os::Fd memory);

  const os::Fd& fd() const { return memory_; }
  Board& operator*() const { return *reinterpret_cast<Board*>(mapping_.data()); }
  Board* operator->() const { return &**this; }

  ProcessStatus& status(std::size_t number) const;
  // Clears a status for a new process. The old process must be gone.
  void clear_status(std::size_t number) const;

 private:
  os::Fd memory_;
  os::Mapping mapping_;
};

}  // namespace stoker::ipc
