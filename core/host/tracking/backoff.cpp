#include "host/tracking/backoff.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "foundation/os/clock.hpp"

namespace stoker::tracking {

void wait_for_news(const ipc::Board& board, ipc::ThreadStatus& thread_status,
                   std::uint32_t change_count, double seconds) {
  thread_status.enter(ipc::Phase::idle);
  const auto nanoseconds = static_cast<long>(std::max(seconds, 0.0) * 1e9);
  const timespec timeout{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  os::futex_wait(board.change_count, change_count, &timeout);
}

std::optional<Backoff::Pause> Backoff::after(const Failure& failure, bool is_closing,
                                             double retry_after_seconds) {
  constexpr double longest_pause_seconds = 30;
  const bool is_transient = failure.kind() == Failure::Kind::transient;
  const double now = os::steady_seconds();
  const double earliest = now + std::min(retry_after_seconds, 20 * longest_pause_seconds);
  failing_since_ = is_closing ? failing_since_.value_or(now) : std::optional<double>();
  if (is_closing && (!is_transient || earliest - *failing_since_ >= flush_seconds_)) {
    return std::nullopt;
  }
  ++failures_;
  const double pause = is_transient ? std::min(std::ldexp(0.1, std::min(failures_, 10)),
                                               is_closing ? 2 : longest_pause_seconds)
                                    : longest_pause_seconds;
  // Add jitter, so that the runs of a sweep don't all retry at once.
  const double until = now + pause * std::uniform_real_distribution(0.5, 1.0)(random_);
  return Pause{std::max(until, earliest), earliest};
}

bool Backoff::should_warn(const Failure& failure) {
  return (failures_ > 1 || failure.kind() != Failure::Kind::transient) &&
         !std::exchange(has_warned_, true);
}

bool Backoff::end_series() {
  failures_ = 0;
  failing_since_.reset();
  return std::exchange(has_warned_, false);
}

}  // namespace stoker::tracking
