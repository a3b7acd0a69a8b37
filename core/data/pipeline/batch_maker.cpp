#include "data/pipeline/batch_maker.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "foundation/base/packing.hpp"
#include "foundation/base/text.hpp"
#include "host/plugin/fingerprint.hpp"

namespace stoker::data {

namespace {

Failure with_advice_to_skip(const Failure& failure) {
  const std::string text = failure.what();
  // After a traceback, the advice needs its own line.
  return {
      failure.kind(),
      fmt::format(R"({}{}(if only a few samples are bad, data.on_error = "skip" leaves them out))",
                  text, text.find('\n') != std::string::npos ? '\n' : ' ')};
}

Failure naming_sample(const Failure& failure, std::uint64_t index, Pipeline& pipeline) {
  return {failure.kind(), fmt::format("cannot read {} in {}", pipeline.dataset().sample_text(index),
                                      failure.what())};
}

// Text costs time to collate, so it is left out unless a model or a hook could read it.
bool passes_text(const config::Settings& settings, const plugin::Services& services) {
  const auto is_in_python = [&](const config::PluginUse& use) {
    return services.in_python.has(use.plugin);
  };
  return services.child->job().keeps_text &&
         (services.takes_packed || std::ranges::any_of(settings.hooks, is_in_python));
}

}  // namespace

BatchMaker::BatchMaker(const Plan& plan, plugin::Services& services,
                       const ipc::SlotOwners& slot_owners)
    : thread_status_(services.thread_status),
      status_(&services.child->status()),
      board_(&services.child->board()),
      slot_owners_(&slot_owners),
      skips_(plan.settings.max_skipped_samples > 0),
      passes_text_(passes_text(plan.settings, services)),
      ranks_(plan.settings.runtime.ranks),
      banned_samples_(services.child->banned_samples()),
      known_good_(plan.sets.size()),
      micro_batches_(plan.settings.micro_batches),
      run_(plan.view(services.device)),
      whole_(*thread_status_, banned_samples_, run_.raw()) {
  // Unless this is a restart, the probe took the fingerprints moments ago.
  const bool checks_fingerprints = services.child->job().place.restarted;
  services.muted = true;
  for (std::size_t number = 0; number < plan.sets.size(); ++number) {
    Pipeline& pipeline = pipelines_.emplace_back(
        plan.settings, number, services, number != training_set ? &plan.sets.front() : nullptr);
    plugin::Dataset& dataset = pipeline.dataset();
    if (pipeline.info().text() != plan.sets[number].text() ||
        pipeline.info().all_samples != plan.sets[number].all_samples) {
      throw dataset.instance().failure(
          Failure::Kind::input,
          fmt::format(
              "it had {} when the run began, but now has {}; its data must not change during a run",
              plan.sets[number].text(), pipeline.info().text()));
    }
    if (checks_fingerprints &&
        !plugin::fingerprints_agree(plan.sets[number].fingerprint, dataset.fingerprint())) {
      throw dataset.instance().failure(
          Failure::Kind::input,
          fmt::format("its data has changed since the run began; put back {}",
                      dataset.info().sources().empty() ? "what it had"
                                                       : join(dataset.info().sources(), " and ")));
    }
    random_keys_.push_back(
        plugin::stream_key(plan.settings.seed, "samples " + dataset.info().name));
  }
  services.muted = false;
}

void BatchMaker::fill(Slot& slot) {
  thread_status_->enter(ipc::Phase::reading);
  if (const std::uint32_t count = board_->banned_samples;
      std::exchange(bans_seen_, count) != count) {
    banned_samples_.catch_up();
  }
  Value note;
  try {
    // The rank may have grown the slot for a stream's state.
    slot.follow(end_of_indices(slot.header().rows) + slot.header().given_state_bytes);
    if (Value skipped = read_batch(slot); !skipped.is_null()) {
      note.set("skipped", std::move(skipped));
    }
  } catch (const std::exception& thrown) {
    const Failure failure = as_failure(thrown);
    if (failure.kind() == Failure::Kind::transient) {
      throw;
    }
    note = Value::table({{"failure", pack(failure)}});
    slot.header().used_bytes = end_of_indices(slot.header().rows) + slot.header().given_state_bytes;
  }
  slot.header().note = 0;
  if (!note.is_null()) {
    const std::uint64_t start = slot.append(pack(note)).offset;
    slot.header().note = start;
  }
}

std::optional<Failure> BatchMaker::try_read(const ipc::SampleId& id, SampleTarget& sample) {
  Pipeline& pipeline = pipelines_[id.set];
  sample.index = id.index;
  sample.pass = id.pass;
  sample.random_key =
      stoker_random_derive(stoker_random_derive(random_keys_[id.set], id.pass), id.index);
  try {
    if (pipeline.dataset().has_files()) {
      thread_status_->name_sample(pipeline.dataset().name(id.index));
    }
    pipeline.read(sample);
    known_good_[id.set] = id;
    return std::nullopt;
  } catch (const Failure& thrown) {
    gatherer_.drop_sample();
    if (thrown.kind() == Failure::Kind::transient) {
      throw naming_sample(thrown, id.index, pipeline);
    }
    return naming_sample(thrown, id.index, pipeline);
  }
}

// Rereads a good sample, since a dead helper, a leak or an outage makes every sample look bad.
std::optional<Failure> BatchMaker::try_known_good(ipc::SampleId id, SampleTarget& sample) {
  thread_status_->advance();
  std::optional<Failure> failure = try_read(id, sample);
  if (!failure) {
    gatherer_.drop_sample();
  }
  return failure;
}

std::optional<std::string> BatchMaker::read_sample(const ipc::SampleId& id, SampleTarget& sample) {
  thread_status_->begin_sample(id);
  const std::string* ban_reason = banned_samples_.against(id);
  std::optional<Failure> failure =
      ban_reason != nullptr ? failed(*ban_reason) : try_read(id, sample);
  if (failure && skips_ && ban_reason == nullptr) {
    thread_status_->advance();
    if (!try_read(id, sample)) {
      return std::nullopt;
    }
    // If this process can't read a good sample, only a fresh process can tell what is at fault.
    if (!known_good_[id.set] || try_known_good(*known_good_[id.set], sample)) {
      status_->blames_sample = true;
      throw Failure(Failure::Kind::transient, failure->what());
    }
  }
  if (failure && !skips_) {
    throw with_advice_to_skip(*failure);
  }
  return failure ? std::optional<std::string>(failure->what()) : std::nullopt;
}

Value BatchMaker::read_batch(Slot& slot) {
  Pipeline& pipeline = pipelines_.at(slot.header().set);
  const plugin::SetInfo& set = pipeline.info();
  slot.clear_answer(set);
  const SlotHeader& header = slot.header();
  const bool is_by_rows = set.form == plugin::BatchForm::rows;
  std::array<void*, STOKER_MAX_FIELDS> dense{};
  for (std::size_t field = 0; field < set.fields.size() && is_by_rows; ++field) {
    if (set.fields[field].layout == STOKER_DENSE) {
      dense[field] = slot.at<std::byte>(header.columns[field].values);
    }
  }
  gatherer_.begin_batch(set);
  pipeline.begin_batch((std::max<std::uint64_t>(header.rows, 1) - 1) * ranks_ + 1);
  const auto allocate = [](stoker_sample* self, std::size_t field, const std::int64_t* shape,
                           void** data, stoker_error* error) {
    return plugin::answering(
        error, [&] { *data = static_cast<SampleTarget*>(self)->gatherer->allocate(field, shape); });
  };
  SampleTarget sample{
      {sizeof(stoker_sample), 0, header.pass, 0, dense.data(), allocate, plugin::needs_all},
      &gatherer_,
      &set};
  if (skips_ && header.has_known_good && !known_good_[header.set]) {
    thread_status_->begin_sample(header.known_good);
    if (const std::optional<Failure> failure = try_known_good(header.known_good, sample)) {
      throw Failure(Failure::Kind::transient,
                    fmt::format("{}; it could be read before, so the fault is not the data's",
                                failure->what()));
    }
  }
  const bool has_outline = passes_text_ && set.form != plugin::BatchForm::packed;
  if (has_outline) {
    pipeline.dataset().begin_outline();
  }
  kept_.clear();
  Value skipped = is_by_rows ? read_rows(slot, sample, dense) : make_whole(slot, sample);
  if (has_outline) {
    const Extent outline =
        slot.append(pipeline.dataset().finish_outline(kept_, micro_batches_of(slot.header().set)));
    slot.header().layout = outline;
  }
  return skipped;
}

bool BatchMaker::try_whole(Slot& slot, std::span<const std::uint64_t> indices, bool is_last_try) {
  const ipc::SampleId first{slot.header().set, indices.empty() ? 0 : indices.front(),
                            slot.header().pass};
  Pipeline& pipeline = pipelines_[first.set];
  const std::optional<Failure> failure = whole_.try_to_make(
      pipeline, slot, indices, random_keys_[first.set], micro_batches_of(first.set));
  if (!failure) {
    known_good_[first.set] = indices.empty() ? known_good_[first.set] : first;
    return true;
  }
  const bool is_final = is_last_try || failure->kind() == Failure::Kind::transient;
  if (whole_.sample_in_hand() == ipc::no_sample) {
    if (is_final) {
      throw Failure(failure->kind(),
                    fmt::format("cannot make the batch that begins with sample {} in {}",
                                first.index, failure->what()));
    }
  } else if (is_final || !skips_) {
    const Failure named = naming_sample(*failure, whole_.sample_in_hand(), pipeline);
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
  const auto banned = std::ranges::find_if(wanted, [&](std::uint64_t index) {
    return banned_samples_.against({set, index, pass}) != nullptr;
  });
  if (is_stream && banned != wanted.end()) {
    throw failed(*banned_samples_.against({set, *banned, pass}) +
                 "; a stream's samples can't be skipped");
  }
  const bool is_suspect = slot.header().tries++ > 0 || banned != wanted.end();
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
  Value skipped;
  const std::span<const std::uint64_t> indices = slot.indices();
  // Once the ring is closed, nobody will look at the batch.
  for (std::size_t row = 0; row < indices.size() && !slot_owners_->is_closed(); ++row) {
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
    gatherer_.keep_sample();
    kept_.push_back(indices[row]);
  }
  gatherer_.append_to(slot);
  return skipped;
}

}  // namespace stoker::data
