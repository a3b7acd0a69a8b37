#pragma once

#include <map>
#include <string>
#include <string_view>

#include "data/order/plan.hpp"

namespace stoker::data {

// Where each shard of a rank's streams stood after its latest batch that was used, in the dataset's
// own words. They are part of a checkpoint.
class StreamStates {
 public:
  // By "SET/RANK/SHARD".
  using States = std::map<std::string, std::string>;

  explicit StreamStates(const Plan& plan) : plan_(&plan) {}

  void note(const Work& work, std::string_view state);
  // Empty if there is none.
  std::string_view find(const Work& work) const;

  // Those that this rank answers for.
  States own() const;
  // How each stream that shards itself is divided, by its name.
  Value divisions() const;
  // Throws if a stream would have to continue in the middle of a pass, divided otherwise.
  void restore(const States& stored, const Value& stored_divisions, const Cursor& cursor);

 private:
  std::string name_of(std::size_t set, std::uint64_t shard) const;

  const Plan* plan_;
  States states_;
};

}  // namespace stoker::data
