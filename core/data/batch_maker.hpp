#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "data/plan.hpp"
#include "data/slot.hpp"
#include "plugin/dataset.hpp"

namespace stoker::data {

// Answers the order in a slot. It runs in each loader or, without loaders, in the rank.
class BatchMaker {
 public:
  // Opens every set now, so that none has to be opened at an epoch's end.
  BatchMaker(const Plan& plan, plugin::Services& services);

  // A failure goes into the slot, and counts only if the rank gets as far as that batch.
  void fill(Slot& slot);

 private:
  // A ragged or opaque field is gathered here, since its place depends on the whole batch.
  struct Gathered {
    std::vector<std::byte> values;
    std::vector<std::int64_t> offsets;
    std::vector<std::int64_t> shapes;
    bool allocated = false;  // by the present sample
  };

  struct SampleTarget;

  void read_batch(Slot& slot);
  void* allocate(const plugin::SetInfo& set, std::size_t field, const std::int64_t* shape);
  void end_sample(const plugin::SetInfo& set);
  void append_gathered(const plugin::SetInfo& set, Slot& slot);

  link::Post* post_;
  std::deque<plugin::Dataset> datasets_;
  std::vector<std::uint64_t> random_keys_;
  std::vector<Gathered> gathered_;
};

}  // namespace stoker::data
