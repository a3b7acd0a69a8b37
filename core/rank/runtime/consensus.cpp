#include "rank/runtime/consensus.hpp"

#include "foundation/os/clock.hpp"

namespace stoker::runtime {

Consensus::Consensus(ipc::Child& child, collective::World& world)
    : child_(&child), world_(&world), send_time_(os::steady_seconds()) {}

double Consensus::send(Vote vote, double data_seconds) {
  own_ = std::move(vote);
  own_.stop_signal = child_->board().stop_signal;
  const std::uint32_t requested = child_->board().saves_requested;
  own_.wants_save = std::exchange(saves_granted_, requested) != requested || own_.wants_save;
  if (world_->ranks() == 1) {
    return 0;
  }
  const double now = os::steady_seconds();
  const double waited = world_->waited_seconds();
  const double rank_seconds = waited - std::exchange(waited_seconds_, waited);
  own_.wait_times = {{now - std::exchange(send_time_, now), rank_seconds, data_seconds}};
  exchange_ = world_->begin_exchange(pack(own_));
  return rank_seconds;
}

Vote Consensus::wait_for_all() {
  if (world_->ranks() == 1) {
    return std::move(own_);
  }
  const std::vector<std::string> votes = world_->finish(exchange_);
  Vote agreed = unpack<Vote>(votes.front()).value();
  for (std::size_t rank = 1; rank < votes.size(); ++rank) {
    agreed.merge(unpack<Vote>(votes[rank]).value());
  }
  if (const std::optional<std::string> warning = stragglers_.note(agreed.wait_times)) {
    child_->record_for_all(ipc::log_record("warning", *warning));
  }
  return agreed;
}

}  // namespace stoker::runtime
