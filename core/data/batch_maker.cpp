#include "data/batch_maker.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/checksum.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace stoker::data {

namespace {

Failure with_advice_to_skip(const Failure& failure) {
  const std::string text = failure.what();
  // After a traceback, it needs a line of its own.
  return {
      failure.kind(),
      fmt::format(R"({}{}(if only a few samples are bad, data.on_error = "skip" leaves them out))",
                  text, text.find('\n') != std::string::npos ? '\n' : ' ')};
}

Failure naming_sample(const Failure& failure, std::uint64_t index, const plugin::SetInfo& set) {
  const std::string files = join(set.sources(), " and ");
  return {failure.kind(), fmt::format("cannot read sample {}{} in {}", index,
                                      files.empty() ? "" : " of " + files, failure.what())};
}

}  // namespace

stoker_status BatchMaker::SampleTarget::allocate_field(stoker_sample* self, std::size_t field,
                                                       const std::int64_t* shape, void** data,
                                                       stoker_error* error) {
  const auto& target = *static_cast<SampleTarget*>(self);
  return plugin::answering(error,
                           [&] { *data = target.maker->allocate(*target.set, field, shape); });
}

BatchMaker::BatchMaker(const Plan& plan, plugin::Services& services, const link::Handover& handover)
    : post_(services.post),
      seat_(&services.child->seat()),
      board_(&services.child->board()),
      handover_(&handover),
      skips_(plan.settings.max_skipped_samples > 0),
      verdicts_(services.child->verdicts()),
      known_good_(plan.sets.size()),
      gathered_(STOKER_MAX_FIELDS),
      micro_batches_(plan.settings.micro_batches),
      run_(plan.view(services.device)),
      whole_(*post_, verdicts_, run_.raw()) {
  // The probe took them moments ago, unless this is a restart.
  const bool checks_fingerprints = services.child->job()["restarted"].boolean();
  services.muted = true;
  for (std::size_t number = 0; number < plan.sets.size(); ++number) {
    plugin::Dataset& dataset = datasets_.emplace_back(plan.settings.sets[number], services);
    if (dataset.info().text() != plan.sets[number].text()) {
      throw dataset.instance().failure(
          Failure::Kind::input,
          fmt::format(
              "it had {} when the run began, but now has {}; its data must not change during a run",
              plan.sets[number].text(), dataset.info().text()));
    }
    if (checks_fingerprints && dataset.fingerprint() != plan.sets[number].fingerprint) {
      throw dataset.instance().failure(
          Failure::Kind::input,
          fmt::format("its data has changed since the run began; put back {}, and resume",
                      dataset.info().sources().empty() ? "what it had"
                                                       : join(dataset.info().sources(), " and ")));
    }
    random_keys_.push_back(
        plugin::stream_key(plan.settings.seed, "samples " + dataset.info().name));
  }
  services.muted = false;
}

void BatchMaker::fill(Slot& slot) {
  post_->enter(link::Phase::reading);
  if (const std::uint32_t count = board_->verdicts; std::exchange(verdicts_seen_, count) != count) {
    verdicts_.catch_up();
  }
  Value note;
  try {
    // The rank may have grown it for a stream's state.
    slot.follow(end_of_indices(slot.header().rows) + slot.header().given_state_bytes);
    if (Value skipped = read_batch(slot); !skipped.is_null()) {
      note.set("skipped", std::move(skipped));
    }
  } catch (const std::exception& thrown) {
    const Failure failure = as_failure(thrown);
    if (failure.kind() == Failure::Kind::transient) {
      throw;
    }
    note = link::failure_message(failure);
    slot.header().used_bytes = end_of_indices(slot.header().rows) + slot.header().given_state_bytes;
  }
  slot.header().note = 0;
  if (!note.is_null()) {
    const std::uint64_t start = slot.append(pack(note)).offset;
    slot.header().note = start;
  }
}

std::optional<Failure> BatchMaker::try_read(const link::SampleId& id, SampleTarget& sample) {
  plugin::Dataset& dataset = datasets_[id.set];
  sample.index = id.index;
  sample.pass = id.pass;
  sample.random_key =
      stoker_random_derive(stoker_random_derive(random_keys_[id.set], id.pass), id.index);
  try {
    dataset.read(sample);
    known_good_[id.set] = id;
    return std::nullopt;
  } catch (const Failure& thrown) {
    drop_sample(dataset.info());
    if (thrown.kind() == Failure::Kind::transient) {
      throw naming_sample(thrown, id.index, dataset.info());
    }
    return naming_sample(thrown, id.index, dataset.info());
  }
}

// A dead helper, a leak or an outage makes every sample look bad.
std::optional<Failure> BatchMaker::try_known_good(link::SampleId id, SampleTarget& sample) {
  post_->advance();
  std::optional<Failure> failure = try_read(id, sample);
  if (!failure) {
    drop_sample(datasets_[id.set].info());
  }
  return failure;
}

std::optional<std::string> BatchMaker::read_sample(const link::SampleId& id, SampleTarget& sample) {
  post_->begin_sample(id);
  const std::string* verdict = verdicts_.against(id);
  std::optional<Failure> failure = verdict != nullptr ? failed(*verdict) : try_read(id, sample);
  if (failure && skips_ && verdict == nullptr) {
    post_->advance();
    if (!try_read(id, sample)) {
      return std::nullopt;
    }
    // Unless this process proves fit, only a fresh one can tell whether the sample is at fault.
    if (!known_good_[id.set] || try_known_good(*known_good_[id.set], sample)) {
      seat_->blames_sample = true;
      throw Failure(Failure::Kind::transient, failure->what());
    }
  }
  if (failure && !skips_) {
    throw with_advice_to_skip(*failure);
  }
  return failure ? std::optional<std::string>(failure->what()) : std::nullopt;
}

Value BatchMaker::read_batch(Slot& slot) {
  const plugin::Dataset& dataset = datasets_.at(slot.header().set);
  const plugin::SetInfo& set = dataset.info();
  slot.clear_answer(set);
  const SlotHeader& header = slot.header();
  std::array<void*, STOKER_MAX_FIELDS> dense{};
  for (std::size_t field = 0; field < set.fields.size() && !dataset.makes_batches(); ++field) {
    if (set.fields[field].layout == STOKER_DENSE) {
      dense[field] = slot.at<std::byte>(header.columns[field].values);
    } else {
      gathered_[field].values.clear();
      gathered_[field].offsets.assign(1, 0);
      gathered_[field].shapes.clear();
      gathered_[field].allocated = false;
    }
  }
  SampleTarget sample{
      {sizeof(stoker_sample), 0, header.pass, 0, dense.data(), SampleTarget::allocate_field},
      this,
      &set};
  if (skips_ && header.has_known_good && !known_good_[header.set]) {
    post_->begin_sample(header.known_good);
    if (const std::optional<Failure> failure = try_known_good(header.known_good, sample)) {
      throw Failure(Failure::Kind::transient,
                    fmt::format("{}; it could be read before, so the fault is not the data's",
                                failure->what()));
    }
  }
  return dataset.makes_batches() ? make_whole(slot, sample) : read_rows(slot, sample, dense);
}

bool BatchMaker::try_whole(Slot& slot, std::span<const std::uint64_t> indices, bool is_last_try) {
  const link::SampleId first{slot.header().set, indices.empty() ? 0 : indices.front(),
                             slot.header().pass};
  plugin::Dataset& dataset = datasets_[first.set];
  const std::optional<Failure> failure = whole_.try_to_make(
      dataset, slot,
      {indices, random_keys_[first.set], first.set == training_set ? micro_batches_ : 1});
  if (!failure) {
    known_good_[first.set] = indices.empty() ? known_good_[first.set] : first;
    return true;
  }
  const bool is_final = is_last_try || failure->kind() == Failure::Kind::transient;
  if (whole_.sample_in_hand() == link::no_sample) {
    if (is_final) {
      throw Failure(failure->kind(),
                    fmt::format("cannot make the batch that begins with sample {} in {}",
                                first.index, failure->what()));
    }
  } else if (is_final || !skips_) {
    const Failure named = naming_sample(*failure, whole_.sample_in_hand(), dataset.info());
    throw is_final ? named : with_advice_to_skip(named);
  }
  return false;
}

Value BatchMaker::make_whole(Slot& slot, SampleTarget& sample) {
  const std::uint64_t set = slot.header().set;
  const std::uint64_t pass = slot.header().pass;
  const bool is_stream = sample.set->is_stream;
  const std::vector<std::uint64_t> ordered(slot.indices().begin(), slot.indices().end());
  const auto is_quarantined = [](std::uint64_t index) { return (index & quarantined_bit) != 0; };
  std::vector<std::uint64_t> wanted = ordered;
  std::erase_if(wanted, is_quarantined);
  const auto condemned = std::ranges::find_if(wanted, [&](std::uint64_t index) {
    return verdicts_.against({set, index, pass}) != nullptr;
  });
  if (is_stream && condemned != wanted.end()) {
    throw failed(*verdicts_.against({set, *condemned, pass}) +
                 "; a stream's samples can't be skipped");
  }
  const bool is_suspect = slot.header().tries++ > 0 || condemned != wanted.end();
  Value skipped;
  if ((is_stream || !is_suspect) && try_whole(slot, wanted, is_stream)) {
    return skipped;
  }
  wanted.clear();
  for (std::size_t row = 0; row < ordered.size(); ++row) {
    if (is_quarantined(ordered[row])) {
      continue;
    }
    if (const auto reason = read_sample({set, ordered[row], pass}, sample)) {
      skipped.push(Value::table({{"row", row}, {"reason", *reason}}));
    } else {
      wanted.push_back(ordered[row]);
    }
  }
  try_whole(slot, wanted, true);
  return skipped;
}

Value BatchMaker::read_rows(Slot& slot, SampleTarget& sample, std::span<void*> dense) {
  const SlotHeader& header = slot.header();
  const plugin::SetInfo& set = *sample.set;
  const std::size_t field_count = set.fields.size();
  std::array<std::uint64_t, STOKER_MAX_FIELDS> strides{};
  std::ranges::transform(set.fields, strides.begin(), &plugin::FieldInfo::sample_bytes);
  const bool all_dense = std::ranges::count(set.fields, STOKER_DENSE, &plugin::FieldInfo::layout) ==
                         std::ssize(set.fields);
  Value skipped;
  const std::span<const std::uint64_t> indices = slot.indices();
  // Once the ring is closed, nobody will look at the batch.
  for (std::size_t row = 0; row < indices.size() && !handover_->is_closed(); ++row) {
    if ((indices[row] & quarantined_bit) != 0) {
      continue;
    }

    if (const auto reason = read_sample({header.set, indices[row], header.pass}, sample)) {
      skipped.push(Value::table({{"row", row}, {"reason", *reason}}));
      continue;
    }
    for (std::size_t field = 0; field < field_count; ++field) {
      dense[field] = static_cast<std::byte*>(dense[field]) + strides[field];
    }
    if (!all_dense) {
      end_sample(set);
    }
  }
  append_gathered(set, slot);
  return skipped;
}

void BatchMaker::drop_sample(const plugin::SetInfo& set) {
  for (std::size_t field = 0; field < set.fields.size(); ++field) {
    Gathered& gathered = gathered_[field];
    if (set.fields[field].layout != STOKER_DENSE && std::exchange(gathered.allocated, false)) {
      gathered.values.resize(static_cast<std::size_t>(gathered.offsets.back()) *
                             set.fields[field].element_bytes());
      gathered.shapes.resize(gathered.shapes.size() - set.fields[field].shape.size());
    }
  }
}

void* BatchMaker::allocate(const plugin::SetInfo& set, std::size_t field,
                           const std::int64_t* shape) {
  if (field >= set.fields.size() || set.fields[field].layout == STOKER_DENSE ||
      gathered_[field].allocated) {
    throw failed(fmt::format(
        "field {} can't be allocated: only a ragged or opaque field can, once in a sample", field));
  }
  const plugin::FieldInfo& declared = set.fields[field];
  Gathered& gathered = gathered_[field];
  std::uint64_t bytes = declared.element_bytes();
  for (std::size_t axis = 0; axis < declared.shape.size(); ++axis) {
    if (shape[axis] < 0 ||
        (declared.shape[axis] != STOKER_VARYING && declared.shape[axis] != shape[axis]) ||
        __builtin_mul_overflow(bytes, shape[axis], &bytes)) {
      throw failed(fmt::format("an extent of {} on axis {} doesn't fit the field {}", shape[axis],
                               axis, declared.text()));
    }
  }
  const std::size_t start = gathered.values.size();
  gathered.values.resize(start + bytes);
  gathered.shapes.insert(gathered.shapes.end(), shape, shape + declared.shape.size());
  gathered.allocated = true;
  return gathered.values.data() + start;
}

void BatchMaker::end_sample(const plugin::SetInfo& set) {
  for (std::size_t field = 0; field < set.fields.size(); ++field) {
    const plugin::FieldInfo& declared = set.fields[field];
    Gathered& gathered = gathered_[field];
    if (declared.layout == STOKER_DENSE) {
      continue;
    }
    for (std::size_t axis = 0; !gathered.allocated && axis < declared.shape.size(); ++axis) {
      gathered.shapes.push_back(std::max<std::int64_t>(declared.shape[axis], 0));
    }
    gathered.offsets.push_back(
        static_cast<std::int64_t>(gathered.values.size() / declared.element_bytes()));
    gathered.allocated = false;
  }
}

void BatchMaker::append_gathered(const plugin::SetInfo& set, Slot& slot) {
  const auto append = [&](std::span<const std::byte> bytes) {
    return slot.append(bytes_of(bytes)).offset;
  };
  for (std::size_t field = 0; field < set.fields.size(); ++field) {
    if (set.fields[field].layout != STOKER_DENSE) {
      const Gathered& gathered = gathered_[field];
      const ColumnPlace place{append(gathered.values),
                              static_cast<std::uint64_t>(gathered.offsets.back()),
                              append(std::as_bytes(std::span(gathered.offsets))),
                              append(std::as_bytes(std::span(gathered.shapes)))};
      slot.header().columns[field] = place;
    }
  }
}

}  // namespace stoker::data
