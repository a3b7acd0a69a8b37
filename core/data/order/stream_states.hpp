#pragma once

#include <map>
#include <string>
#include <string_view>

#include "data/order/plan.hpp"

namespace stoker::data {

// Holds the state of each shard of a rank's streams after its latest used batch, in the dataset's
// own format. Checkpoints store these states.
class StreamStates {
 public:
  // The keys are "SET/RANK/SHARD".
  using States = std::map<std::string, std::string>;

  explicit StreamStates(const Plan& plan) : plan_(&plan) {}

  void note(const Work& work, std::string_view state);
  // Returns the state of the work's shard, or "" if there is none.
  std::string_view find(const Work& work) const;

  // Returns the states that this rank must save.
  States own() const;
  // Returns the ranks, shards and batch size of each stream that shards itself, by set name.
  Value divisions() const;
  // Throws if a stream would have to continue in the middle of a pass with another division.
  void restore(const States& stored, const Value& stored_divisions, const Cursor& cursor);

 private:
  std::string name_of(std::size_t set, std::uint64_t shard) const;

  const Plan* plan_;
  States states_;
};

}  // namespace stoker::data
