#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/pipeline.hpp"
#include "data/slot.hpp"
#include "link/verdicts.hpp"

namespace stoker::data {

// The host's side of a stoker_order: one try of a dataset's at a whole batch, in a slot.
class WholeBatch : private stoker_order {
 public:
  WholeBatch(link::Post& post, const link::Verdicts& verdicts, const stoker_run* whole_run);

  struct Request {
    std::span<const std::uint64_t> indices;
    std::uint64_t set_key;
    std::uint32_t micro_batches;
  };
  // Returns the dataset's failure, if it has one.
  std::optional<Failure> try_to_make(Pipeline& pipeline, Slot& slot, const Request& request);

  // That it was reading last, or STOKER_NO_SAMPLE.
  std::uint64_t sample_in_hand() const { return in_hand_.index; }

 private:
  void* make_room(std::string_view layout, std::uint64_t bytes);

  stoker_clock clock_{};
  link::Post* post_;
  const link::Verdicts* verdicts_;
  Slot* slot_ = nullptr;
  link::SampleId in_hand_;
  std::vector<std::uint64_t> keys_;
  std::string given_state_;  // a copy, since the slot may move
  std::string new_state_;
};

}  // namespace stoker::data
