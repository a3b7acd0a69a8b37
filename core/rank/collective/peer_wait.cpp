#include "rank/collective/peer_wait.hpp"

#include "foundation/os/clock.hpp"

namespace stoker::collective {

PeerWait::Wait::Wait(PeerWait& peer_wait)
    : peer_wait_(&peer_wait),
      before_(peer_wait.thread_status_->phase()),
      start_(os::steady_seconds()) {
  peer_wait.thread_status_->enter(ipc::Phase::waiting_for_ranks);
}

PeerWait::Wait::~Wait() {
  peer_wait_->waited_seconds_ += os::steady_seconds() - start_;
  peer_wait_->thread_status_->enter(before_);
}

void PeerWait::throw_if_abandoned() {
  // Wait briefly: the failed rank may have done its part of this collective, which a save needs.
  constexpr double linger_seconds = 0.3;
  if (board_->has_failed) {
    abandoned_time_ = abandoned_time_.value_or(os::steady_seconds());
    if (os::steady_seconds() - *abandoned_time_ > linger_seconds) {
      throw failed("another rank has failed");
    }
  }
}

void PeerWait::report_lost_peer(const std::string& why) {
  constexpr double patience_seconds = 8;
  constexpr double moment_seconds = 0.02;
  os::RunningClock clock(5 * moment_seconds);
  wait_until([&] {
    os::sleep_seconds(moment_seconds);
    return clock.tick() > patience_seconds;
  });
  throw Failure(Failure::Kind::transient, "it has lost contact with the other ranks: " + why);
}

}  // namespace stoker::collective
