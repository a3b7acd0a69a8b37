#include "data/pipeline/whole_batch.hpp"

#include <array>

namespace stoker::data {

static_assert(ipc::no_sample == STOKER_NO_SAMPLE);

WholeBatch::WholeBatch(ipc::ThreadStatus& thread_status, const ipc::BannedSamples& banned_samples,
                       const stoker_run* whole_run)
    : stoker_order{}, thread_status_(&thread_status), banned_samples_(&banned_samples) {
  size = sizeof(stoker_order);
  run = whole_run;
  begin_sample = [](stoker_order* self, std::uint64_t index) noexcept {
    WholeBatch& batch = *static_cast<WholeBatch*>(self);
    batch.current_.index = index;
    batch.thread_status_->begin_sample(batch.current_);
    return batch.banned_samples_->against(batch.current_) == nullptr ? 1 : 0;
  };
  pack = [](stoker_order* self, const void* layout, std::size_t layout_bytes, std::size_t bytes,
            void** data, stoker_error* error) {
    return plugin::answering(error, [&] {
      *data = static_cast<WholeBatch*>(self)->make_room(
          {static_cast<const char*>(layout), layout_bytes}, bytes);
    });
  };
  keep_state = [](stoker_order* self, const void* kept, std::size_t bytes) noexcept {
    static_cast<WholeBatch*>(self)->new_state_.assign(static_cast<const char*>(kept), bytes);
  };
}

void* WholeBatch::make_room(std::string_view layout, std::uint64_t bytes) {
  const Extent layout_place = slot_->append(layout);
  const Extent data_place = slot_->extend(bytes);
  slot_->header().layout = layout_place;
  slot_->header().packed = data_place;
  return slot_->at<void>(data_place.offset);
}

std::optional<Failure> WholeBatch::try_to_make(Pipeline& pipeline, Slot& slot,
                                               std::span<const std::uint64_t> wanted,
                                               std::uint64_t set_key,
                                               std::uint32_t micro_batch_count) {
  const plugin::SetInfo& set = pipeline.info();
  slot.clear_answer(set);
  const SlotHeader& header = slot.header();
  std::array<void*, STOKER_MAX_FIELDS> places{};
  for (std::size_t field = 0; field < set.fields.size(); ++field) {
    places[field] = slot.at<void>(header.columns[field].values);
  }
  slot_ = &slot;
  pass = header.pass;
  pass_key = stoker_random_derive(set_key, pass);
  batch_key = stoker_random_derive(~pass_key, header.position);
  keys_.clear();
  for (const std::uint64_t index : wanted) {
    keys_.push_back(stoker_random_derive(pass_key, index));
  }
  rows = wanted.size();
  indices = wanted.data();
  random_keys = keys_.data();
  micro_batches = micro_batch_count;
  dense = places.data();
  shard = header.shard;
  shards = header.shards;
  clock_ = {sizeof(stoker_clock), header.step, header.epoch};
  clock = set.is_stream ? nullptr : &clock_;
  given_state_.assign(slot.at<char>(end_of_indices(header.rows)), header.given_state_bytes);
  state = given_state_.data();
  state_bytes = given_state_.size();
  new_state_.clear();

  current_ = {header.set, ipc::no_sample, pass};
  thread_status_->begin_sample(current_);
  try {
    if (rows > 0) {
      pipeline.make(*this);
    }
  } catch (const Failure& failure) {
    return failure;
  }
  const Extent state_place = slot.append(new_state_);
  slot.header().state = state_place;
  slot.header().missing_rows = wanted.size() - std::min(rows, wanted.size());
  return std::nullopt;
}

}  // namespace stoker::data
