#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "data/gatherer.hpp"
#include "data/pipeline.hpp"
#include "data/plan.hpp"
#include "data/slot.hpp"
#include "data/whole_batch.hpp"
#include "link/verdicts.hpp"

namespace stoker::data {

// Answers the order in a slot. It runs in each loader or, without loaders, in the rank.
class BatchMaker {
 public:
  // Opens every set now, so that none has to be opened at an epoch's end.
  BatchMaker(const Plan& plan, plugin::Services& services, const link::Handover& handover);

  // A permanent failure goes into the slot, and counts only if the rank gets as far as that batch.
  // A transient one is thrown, since it asks for a fresh process.
  void fill(Slot& slot);

 private:
  struct SampleTarget : stoker_sample {
    Gatherer* gatherer;
    const plugin::SetInfo* set;
  };

  // Returns the rows that it skipped.
  Value read_batch(Slot& slot);
  Value read_rows(Slot& slot, SampleTarget& sample, std::span<void*> dense);
  Value make_whole(Slot& slot, SampleTarget& sample);
  // Throws unless looking for bad samples may help.
  bool try_whole(Slot& slot, std::span<const std::uint64_t> indices, bool is_last_try);
  // Returns why the sample is skipped, or nothing.
  std::optional<std::string> read_sample(const link::SampleId& id, SampleTarget& sample);
  // Throws a transient failure, and returns any other.
  std::optional<Failure> try_read(const link::SampleId& id, SampleTarget& sample);
  std::optional<Failure> try_known_good(link::SampleId id, SampleTarget& sample);

  link::Post* post_;
  link::Seat* seat_;
  const link::Board* board_;
  const link::Handover* handover_;
  bool skips_;
  unsigned ranks_;
  link::Verdicts verdicts_;
  std::optional<std::uint32_t> verdicts_seen_;
  std::deque<Pipeline> pipelines_;
  std::vector<std::uint64_t> random_keys_;
  std::vector<std::optional<link::SampleId>> known_good_;  // by set
  Gatherer gatherer_;
  std::uint32_t micro_batches_;
  plugin::RunView run_;
  WholeBatch whole_;
};

}  // namespace stoker::data
