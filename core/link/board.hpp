// Shared memory in which children show what they are doing, from the thread that does it, and in
// which the supervisor asks them to stop. All zeros is a valid board.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "os/memory.hpp"

namespace stoker::link {

enum class Phase : std::uint32_t {
  starting,
  training,
  evaluating,
  reading,
  saving,
  exiting,
  // In these, the thread waits for another, and can't be to blame.
  idle,
  waiting_for_data,
  waiting_for_save,
};

std::string_view phase_name(Phase phase);
inline bool is_waiting(Phase phase) { return phase >= Phase::idle; }

// One working thread's entry.
class alignas(128) Post {
 public:
  void enter(Phase phase) {
    phase_.store(phase, std::memory_order_relaxed);
    advance();
  }
  // Not atomic as a whole, which is cheaper: a reader only asks whether the count has changed.
  void advance() { progress_.store(progress() + 1, std::memory_order_relaxed); }
  void begin_sample(std::uint64_t set, std::uint64_t index) {
    set_.store(set, std::memory_order_relaxed);
    sample_.store(index, std::memory_order_relaxed);
    advance();
  }

  Phase phase() const { return phase_.load(std::memory_order_relaxed); }
  std::uint64_t progress() const { return progress_.load(std::memory_order_relaxed); }
  std::uint64_t set() const { return set_.load(std::memory_order_relaxed); }
  std::uint64_t sample() const { return sample_.load(std::memory_order_relaxed); }

 private:
  std::atomic<Phase> phase_;
  std::atomic<std::uint64_t> progress_;
  std::atomic<std::uint64_t> set_;
  std::atomic<std::uint64_t> sample_;
};

struct Board {
  static constexpr std::size_t most_loaders = 256;

  std::atomic<int> stop_signal;
  // Of the latest update, be it this attempt's or its checkpoint's.
  std::atomic<std::uint64_t> step;
  std::atomic<std::uint64_t> epoch;
  std::atomic<bool> has_stepped;  // in this attempt

  Post rank;  // or the probe
  Post saver;
  std::array<Post, most_loaders> loaders;

  // The first request wins. Safe in a signal handler.
  void request_stop(int signal) {
    int none = 0;
    stop_signal.compare_exchange_strong(none, signal);
  }
};

class SharedBoard {
 public:
  SharedBoard();
  explicit SharedBoard(os::Fd memory);

  const os::Fd& fd() const { return memory_; }
  Board& operator*() const { return *reinterpret_cast<Board*>(mapping_.data()); }
  Board* operator->() const { return &**this; }

 private:
  os::Fd memory_;
  os::Mapping mapping_;
};

}  // namespace stoker::link
