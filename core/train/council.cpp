#include "train/council.hpp"

#include "os/clock.hpp"

namespace stoker::train {

Council::Council(link::Child& child, collective::World& world)
    : child_(&child), world_(&world), cast_time_(os::steady_seconds()) {}

double Council::cast(Ballot ballot, double data_seconds) {
  own_ = std::move(ballot);
  if (world_->ranks() == 1) {
    return 0;
  }
  const double now = os::steady_seconds();
  const double waited = world_->waited_seconds();
  const double rank_seconds = waited - std::exchange(waited_seconds_, waited);
  own_.paces = {{now - std::exchange(cast_time_, now), rank_seconds, data_seconds}};
  exchange_ = world_->begin_exchange(pack(own_));
  return rank_seconds;
}

Ballot Council::count() {
  if (world_->ranks() == 1) {
    return std::move(own_);
  }
  const std::vector<std::string> ballots = world_->finish(exchange_);
  Ballot agreed = unpack<Ballot>(ballots.front()).value();
  for (std::size_t rank = 1; rank < ballots.size(); ++rank) {
    agreed.merge(unpack<Ballot>(ballots[rank]).value());
  }
  if (const std::optional<std::string> warning = stragglers_.note(agreed.paces)) {
    child_->record_for_all(link::log_record("warning", *warning));
  }
  return agreed;
}

}  // namespace stoker::train
