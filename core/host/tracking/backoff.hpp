// Decides how long a tracker waits after a failure, and when it gives up.
#pragma once

#include <optional>
#include <random>

#include "foundation/base/failure.hpp"
#include "ipc/board.hpp"

namespace stoker::tracking {

// Returns after `seconds`, or as soon as the board's change count is no longer `change_count`.
void wait_for_news(const ipc::Board& board, ipc::ThreadStatus& thread_status,
                   std::uint32_t change_count, double seconds);

class Backoff {
 public:
  // Once the journal is closed, failures may go on for `flush_seconds`.
  explicit Backoff(double flush_seconds) : flush_seconds_(flush_seconds) {}

  struct Pause {
    double until;     // by the steady clock
    double earliest;  // the server has asked for no request before this time
  };

  // Returns nothing if the tracker should give up.
  std::optional<Pause> after(const Failure& failure, bool is_closing, double retry_after_seconds);

  // Returns true once in each series of failures. A single transient failure gets no warning.
  bool should_warn(const Failure& failure);

  // Returns whether a warning was given.
  bool end_series();

 private:
  double flush_seconds_;
  int failures_ = 0;
  bool has_warned_ = false;
  std::optional<double> failing_since_;  // counts only after the journal is closed
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace stoker::tracking
