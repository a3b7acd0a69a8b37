#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/pipeline/pipeline.hpp"
#include "data/ring/slot.hpp"
#include "ipc/banned_samples.hpp"

namespace stoker::data {

// The host's side of a stoker_order, which asks a dataset to make a whole batch in a slot.
class WholeBatch : private stoker_order {
 public:
  WholeBatch(ipc::ThreadStatus& thread_status, const ipc::BannedSamples& banned_samples,
             const stoker_run* whole_run);

  // Returns the dataset's failure, if it has one.
  std::optional<Failure> try_to_make(Pipeline& pipeline, Slot& slot,
                                     std::span<const std::uint64_t> wanted, std::uint64_t set_key,
                                     std::uint32_t micro_batch_count);

  // Returns the sample that the dataset was reading last, or STOKER_NO_SAMPLE.
  std::uint64_t sample_in_hand() const { return current_.index; }

 private:
  void* make_room(std::string_view layout, std::uint64_t bytes);

  stoker_clock clock_{};
  ipc::ThreadStatus* thread_status_;
  const ipc::BannedSamples* banned_samples_;
  Slot* slot_ = nullptr;
  ipc::SampleId current_;
  std::vector<std::uint64_t> keys_;
  std::string given_state_;  // a copy, since the slot may move
  std::string new_state_;
};

}  // namespace stoker::data
