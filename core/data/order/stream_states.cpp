#include "data/order/stream_states.hpp"

#include <fmt/core.h>

#include "foundation/base/text.hpp"

namespace stoker::data {
namespace {

std::string division_text(const Value& division) {
  return division.is_null()
             ? "one reader"
             : fmt::format(
                   "{} with {} each, in batches of {}", counted(division["ranks"].count(), "rank"),
                   counted(division["shards"].count(), "loader"), division["batch_size"].count());
}

}  // namespace

// A stream that doesn't shard itself is the same on every rank, and rank 0 is never ahead in it.
std::string StreamStates::name_of(std::size_t set, std::uint64_t shard) const {
  const plugin::SetInfo& info = plan_->sets[set];
  return fmt::format("{}/{}/{}", info.name, info.shards_itself ? plan_->rank : 0, shard);
}

void StreamStates::note(const Work& work, std::string_view state) {
  if (!state.empty()) {
    states_[name_of(work.set, plan_->schedule.shard_of(work))] = state;
  }
}

std::string_view StreamStates::find(const Work& work) const {
  const auto found = states_.find(name_of(work.set, plan_->schedule.shard_of(work)));
  return found != states_.end() ? found->second : std::string_view();
}

StreamStates::States StreamStates::own() const {
  States kept = states_;
  for (std::size_t set = 0; set < plan_->sets.size() && plan_->rank > 0; ++set) {
    if (!plan_->sets[set].shards_itself) {
      kept.erase(name_of(set, 0));
    }
  }
  return kept;
}

Value StreamStates::divisions() const {
  Value by_set = Value::table();
  for (std::size_t set = 0; set < plan_->sets.size(); ++set) {
    if (const plugin::SetInfo& info = plan_->sets[set]; info.shards_itself) {
      by_set.set(info.name, Value::table({{"ranks", plan_->settings.runtime.ranks},
                                          {"shards", plan_->schedule.shards(set)},
                                          {"batch_size", info.batch_size}}));
    }
  }
  return by_set;
}

void StreamStates::restore(const States& stored, const Value& stored_divisions,
                           const Cursor& cursor) {
  const Value now = divisions();
  for (std::size_t set = 0; set < plan_->sets.size(); ++set) {
    const std::string& name = plan_->sets[set].name;
    const bool is_alike = agrees(stored_divisions[name], now[name]);
    if (!is_alike && cursor.position_in(set) > 0) {
      throw bad_input(fmt::format(
          "data.{} shards itself, and the checkpoint is in the middle of a pass over it by {}; "
          "this run has {}. Resume with the checkpoint's runtime.ranks, data.workers and batch "
          "size",
          name, division_text(stored_divisions[name]), division_text(now[name])));
    }
    for (std::uint64_t shard = 0; is_alike && shard < plan_->schedule.shards(set); ++shard) {
      if (const auto found = stored.find(name_of(set, shard)); found != stored.end()) {
        states_.insert(*found);
      }
    }
  }
}

}  // namespace stoker::data
