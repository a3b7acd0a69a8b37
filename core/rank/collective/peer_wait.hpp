#pragma once

#include <optional>
#include <string>

#include "ipc/board.hpp"

namespace stoker::collective {

// Waits for other ranks. These waits have no deadline: the supervisor finds the rank that is at
// fault, and ends all ranks.
class PeerWait {
 public:
  PeerWait(const ipc::Board& board, ipc::ThreadStatus& thread_status)
      : board_(&board), thread_status_(&thread_status) {}

  // `is_over` may block briefly.
  template <class Condition>
  void wait_until(Condition is_over) {
    const Wait wait(*this);
    while (!is_over()) {
      throw_if_abandoned();
    }
  }

  void throw_if_abandoned();

  // Call this when a connection breaks. If a peer has died, an error from this rank would get the
  // blame. So this gives the supervisor time to notice, and throws only afterwards.
  [[noreturn]] void report_lost_peer(const std::string& why);

  double waited_seconds() const { return waited_seconds_; }

 private:
  class Wait {
   public:
    explicit Wait(PeerWait& peer_wait);
    Wait(const Wait&) = delete;
    Wait& operator=(const Wait&) = delete;
    ~Wait();

   private:
    PeerWait* peer_wait_;
    ipc::Phase before_;
    double start_;
  };

  const ipc::Board* board_;
  ipc::ThreadStatus* thread_status_;
  std::optional<double> abandoned_time_;
  double waited_seconds_ = 0;
};

}  // namespace stoker::collective
