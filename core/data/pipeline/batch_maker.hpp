#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "data/order/plan.hpp"
#include "data/pipeline/gatherer.hpp"
#include "data/pipeline/pipeline.hpp"
#include "data/pipeline/whole_batch.hpp"
#include "data/ring/slot.hpp"
#include "ipc/banned_samples.hpp"

namespace stoker::data {

// Makes the batch that a slot's order asks for. It runs in each loader, or else in the rank.
class BatchMaker {
 public:
  // Opens every set now, so that none has to be opened at an epoch's end.
  BatchMaker(const Plan& plan, plugin::Services& services, const ipc::SlotOwners& slot_owners);

  // A permanent failure is stored in the slot, and counts only if the rank reaches that batch. A
  // transient failure is thrown, since it needs a fresh process.
  void fill(Slot& slot);

 private:
  struct SampleTarget : stoker_sample {
    Gatherer* gatherer;
    const plugin::SetInfo* set;
  };

  // These three return the rows that they skipped.
  Value read_batch(Slot& slot);
  Value read_rows(Slot& slot, SampleTarget& sample, std::span<void*> dense);
  Value make_whole(Slot& slot, SampleTarget& sample);
  std::uint32_t micro_batches_of(std::uint64_t set) const {
    return set == training_set ? micro_batches_ : 1;
  }
  // Returns false if looking for bad samples may help, and throws after any other failure.
  bool try_whole(Slot& slot, std::span<const std::uint64_t> indices, bool is_last_try);
  // Returns why the sample is skipped, or nothing.
  std::optional<std::string> read_sample(const ipc::SampleId& id, SampleTarget& sample);
  // Throws a transient failure, and returns any other failure.
  std::optional<Failure> try_read(const ipc::SampleId& id, SampleTarget& sample);
  std::optional<Failure> try_known_good(ipc::SampleId id, SampleTarget& sample);

  ipc::ThreadStatus* thread_status_;
  ipc::ProcessStatus* status_;
  const ipc::Board* board_;
  const ipc::SlotOwners* slot_owners_;
  bool skips_;
  bool passes_text_;
  unsigned ranks_;
  ipc::BannedSamples banned_samples_;
  std::optional<std::uint32_t> bans_seen_;
  std::deque<Pipeline> pipelines_;
  std::vector<std::uint64_t> random_keys_;
  std::vector<std::optional<ipc::SampleId>> known_good_;  // by set
  Gatherer gatherer_;
  std::vector<std::uint64_t> kept_;  // the samples that read_rows has put into the batch
  std::uint32_t micro_batches_;
  plugin::RunView run_;
  WholeBatch whole_;
};

}  // namespace stoker::data
