// Shared memory in which children show what they are doing, from the thread that does it, and in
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

namespace stoker::ipc {

enum class Phase : std::uint32_t {
  starting,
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
  // In these, the thread waits for another, and can't be to blame.
  idle,
  waiting_for_data,
  waiting_for_save,
  waiting_for_journal,
  waiting_for_ranks,
};

std::string_view phase_name(Phase phase);
inline bool is_waiting(Phase phase) { return phase >= Phase::idle; }

// One working thread's entry.
class alignas(128) ThreadStatus {
 public:
  void enter(Phase phase) {
    phase_.store(phase, std::memory_order_relaxed);
    advance();
  }
  // Not atomic as a whole, which is cheaper: a reader only asks whether the count has changed.
  void advance() { progress_.store(progress() + 1, std::memory_order_relaxed); }
  void begin_sample(const SampleId& sample) {
    set_.store(sample.set, std::memory_order_relaxed);
    index_.store(sample.index, std::memory_order_relaxed);
    pass_.store(sample.pass, std::memory_order_relaxed);
    name_[0].store(0, std::memory_order_relaxed);
    advance();
  }
  // Of the one in hand. It keeps the end of a long name.
  void name_sample(std::string_view name);
  // The number of the config's table whose plugin the thread is in, or 0.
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

// A thread's stack, as it has taken it itself.
struct Trace {
  std::atomic<pid_t> thread;
  os::FutexWord depth;  // 0 until it is taken
  // The interrupted instruction, then return addresses.
  std::array<std::uintptr_t, 128> addresses;
};

// As in internal/interpreter.h; zeros in a native process.
struct PythonStacks {
  std::atomic<int> signal;
  std::atomic<pid_t> thread;
  std::atomic<int> fd;
};

// One process's entries.
struct ProcessStatus {
  ThreadStatus main;
  // These two show `starting` until their first job.
  ThreadStatus relay;
  ThreadStatus saver;

  std::atomic<pid_t> relay_thread;
  // Its error is the fault of the sample that it read last.
  std::atomic<bool> blames_sample;
  std::atomic<bool> has_delivered;  // as a tracker

  // A rank's latest step whose hooks have returned too, or else its checkpoint's step.
  std::atomic<std::uint64_t> finished_step;
  // This is false until the rank has finished a step, and after a failure that a save would repeat.
  std::atomic<bool> can_be_saved;

  CollectiveLog collectives;
  std::atomic<std::uint64_t> own_collectives;  // that its model has issued in a group of its own

  std::atomic<bool> answers_traces;
  Trace asked;
  PythonStacks python;

  // A process that crashes fills these in, and stops itself until it has been examined.
  Trace crash;
  std::atomic<int> crash_signal;
  std::atomic<bool> crash_examined;
};

// Followed by the seats: a node's ranks' and then their loaders'; or the probe's; or the trackers'.
struct alignas(128) Board {
  using BySignal = std::array<std::atomic<std::uint32_t>, 32>;

  // Changes, and wakes every relay, when any of the next six does.
  os::FutexWord news;
  std::atomic<int> stop_signal;
  BySignal signals_received;
  BySignal handlers_due;  // for signals that don't stop the run
  std::atomic<std::uint32_t> saves_requested;
  std::atomic<std::uint64_t> journal_bytes;  // that trackers may read
  std::atomic<bool> journal_closed;

  std::atomic<std::uint32_t> stopping_signals;  // a bit for each
  std::atomic<std::uint32_t> banned_samples;    // changes when one has been added
  std::atomic<bool> has_failed;                 // so that no rank waits for another any more

  // From the node's first rank, of its latest update, be it this attempt's or its checkpoint's.
  alignas(128) std::atomic<std::uint64_t> step;
  std::atomic<std::uint64_t> epoch;
  std::atomic<std::uint64_t> batches;  // taken in this attempt
  std::atomic<bool> has_stepped;       // likewise

  // These are safe in a signal handler.
  void announce();
  // The first request wins.
  void request_stop(int signal);
  bool stops_on(int signal) const;
  // Hooks hear once of a signal that stops the run, however often it comes.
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
  // For a new process, once the old one is gone.
  void clear_status(std::size_t number) const;

 private:
  os::Fd memory_;
  os::Mapping mapping_;
};

}  // namespace stoker::ipc
