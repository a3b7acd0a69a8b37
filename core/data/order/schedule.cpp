#include "data/order/schedule.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "data/order/sampler.hpp"
#include "data/order/shuffle.hpp"
#include "foundation/base/text.hpp"
#include "host/plugin/errors.hpp"
#include "host/plugin/services.hpp"

namespace stoker::data {

Schedule::Schedule(const config::Settings& settings, const std::vector<plugin::SetInfo>& sets)
    : order_key_(plugin::stream_key(settings.seed, "order")) {
  const auto refuse = [](const std::string& table, const std::string& option,
                         const std::string& text) {
    return plugin::PluginFailure(Failure::Kind::input, text, table, option);
  };
  for (std::size_t number = 0; number < sets.size(); ++number) {
    const config::SetSettings& set = settings.sets[number];
    if (sets[number].samples == 0) {
      const std::string files = join(sets[number].sources(), " and ");
      throw refuse(set.use.table, "",
                   fmt::format("{} has no samples{}; point it at other data", set.use.table,
                               files.empty() ? "" : " in " + files));
    }
    const bool shards_itself = sets[number].shards_itself;
    if (shards_itself && set.batch_size < settings.runtime.ranks) {
      throw refuse(set.use.table, "",
                   fmt::format("{} shards itself, so a batch needs a row for each of the {} ranks; "
                               "raise its batch size",
                               set.use.table, settings.runtime.ranks));
    }
    sets_.push_back({set.name, sets[number].samples, set.batch_size, set.every,
                     shards_itself ? std::max(settings.workers, 1U) : 1, sets[number].is_listed(),
                     Selection(settings, number, sets[number])});
  }

  const Set& train = sets_[training_set];
  samples_per_pass_ = settings.sets[training_set].drop_last && !train.is_listed
                          ? train.samples - train.samples % train.batch_size
                          : train.samples;
  if (samples_per_pass_ == 0) {
    throw refuse("data", "drop_last",
                 fmt::format("data.drop_last leaves nothing of {} in batches of {}; lower "
                             "data.batch_size, or turn it off",
                             counted(train.samples, "training sample"), train.batch_size));
  }
  shuffles_ = settings.shuffle && !sets[training_set].is_stream;
  measure(settings, sets[training_set]);
  estimate_length(settings, sets[training_set]);
}

void Schedule::measure(const config::Settings& settings, const plugin::SetInfo& train) {
  const std::uint64_t batch_size = sets_[training_set].batch_size;
  std::uint64_t steps_per_pass =
      train.is_stream || train.is_listed() ? 0 : (samples_per_pass_ + batch_size - 1) / batch_size;
  if (settings.batch_elements > 0) {
    steps_per_pass = train.listed_batches.front();
  }
  steps_per_epoch_ = settings.steps_per_epoch > 0 ? settings.steps_per_epoch : steps_per_pass;
  if (settings.steps > 0) {
    total_steps_ = settings.steps;
  } else if (steps_per_epoch_ == 0) {
    passes_ = settings.epochs > 0 ? settings.epochs : endless;
  } else {
    total_steps_ = settings.epochs > 0 && settings.epochs <= endless / steps_per_epoch_
                       ? settings.epochs * steps_per_epoch_
                       : endless;
  }

  expected_ = {total_steps_, steps_per_epoch_, settings.epochs};
}

void Schedule::estimate_length(const config::Settings& settings, const plugin::SetInfo& train) {
  if (const std::vector<std::uint64_t>& counts = train.listed_batches;
      train.is_listed() && steps_per_epoch_ == 0) {
    expected_.steps_per_epoch = counts.front();
    const std::uint64_t counted = std::accumulate(counts.begin(), counts.end(), std::uint64_t{0});
    if (passes_ > 0 && counted > 0) {
      expected_.steps = passes_ <= endless / counted ? counted * passes_ / counts.size() : endless;
      total_steps_ = passes_ == counts.size() && !has_long_passes(train) ? counted : 0;
    }
  }
  if (settings.steps > 0 && expected_.steps_per_epoch > 0) {
    expected_.epochs = (settings.steps + expected_.steps_per_epoch - 1) / expected_.steps_per_epoch;
  }
}

Work Schedule::with_rows(Work work) const {
  const Set& set = sets_[work.set];
  if (!set.is_listed) {
    const std::uint64_t left =
        (work.set == training_set ? samples_per_pass_ : set.samples) - work.position;
    work.rows = std::min(left, set.batch_size);
    work.ends_pass = left <= set.batch_size;
    work.number = work.position / set.batch_size;
    return work;
  }
  const plugin::Listing& listing = sampler_->listing(work);
  const std::vector<std::uint64_t>& ends = listing.batch_ends;
  const auto end = std::ranges::upper_bound(ends, work.position);
  if (end == ends.end()) {
    throw bad_input(
        fmt::format("pass {} over data.{} is shorter than it was when the checkpoint was made; put "
                    "its sampler back",
                    work.pass + 1, set.name));
  }
  work.rows = *end - work.position;
  work.ends_pass = end + 1 == ends.end();
  work.number = listing.first_batch + static_cast<std::uint64_t>(end - ends.begin());
  return work;
}

Cursor Schedule::evaluation_only(std::uint64_t step, std::uint64_t epoch,
                                 const std::vector<std::string>& chosen) const {
  Cursor cursor = start();
  cursor.step = step;
  cursor.epoch = epoch;
  cursor.finishing = true;
  for (std::size_t set = 0; set < sets_.size(); ++set) {
    // A set is due at the last step unless it has been evaluated at that very step.
    cursor.evaluations[set].done_at_step =
        std::ranges::count(chosen, sets_[set].name) > 0 ? step + 1 : step;
  }
  return cursor;
}

Cursor Schedule::start() const {
  Cursor cursor;
  cursor.evaluations.resize(sets_.size());
  return cursor;
}

bool Schedule::is_due(const config::Cadence& every, const Cursor& cursor) const {
  switch (every.unit) {
    case config::Cadence::Unit::steps: return cursor.step % every.count == 0;
    case config::Cadence::Unit::epochs:
      return ends_epoch(cursor) && cursor.epoch % every.count == 0;
    case config::Cadence::Unit::end: return false;
  }
  broken_invariant("a cadence has a known unit");
}

std::optional<Work> Schedule::next_evaluation(const Cursor& cursor) const {
  for (std::size_t number = training_set + 1; number < sets_.size(); ++number) {
    const Set& set = sets_[number];
    const Cursor::Evaluation& so_far = cursor.evaluations[number];
    if (so_far.done_at_step != cursor.step && (at_last_step(cursor) || is_due(set.every, cursor))) {
      return Work{number, cursor.step, cursor.epoch, 0, so_far.position};
    }
  }
  return std::nullopt;
}

std::optional<Work> Schedule::next(const Cursor& cursor) const {
  if (const auto evaluation = next_evaluation(cursor)) {
    return with_rows(*evaluation);
  }
  if (at_last_step(cursor)) {
    return std::nullopt;
  }
  const std::uint64_t epoch =
      (steps_per_epoch_ > 0 ? cursor.step / steps_per_epoch_ : cursor.pass) + 1;
  return with_rows({training_set, cursor.step + 1, epoch, cursor.pass, cursor.position});
}

void Schedule::advance(Cursor& cursor, const Work& work) {
  const std::uint64_t position = work.ends_pass ? 0 : work.position + work.rows;
  if (work.set != training_set) {
    Cursor::Evaluation& so_far = cursor.evaluations[work.set];
    so_far = {work.ends_pass ? work.step : so_far.done_at_step, position};
    return;
  }
  cursor.step = work.step;
  cursor.epoch = work.epoch;
  cursor.dry_batches = 0;
  cursor.pass += work.ends_pass ? 1 : 0;
  cursor.position = position;
  // A resume that changes a set's cadence can leave its evaluation half done.
  for (Cursor::Evaluation& evaluation : cursor.evaluations) {
    evaluation.position = evaluation.dry_batches = 0;
  }
}

bool Schedule::pass_over(Cursor& cursor, const Work& work) const {
  const Set& set = sets_[work.set];
  const bool trains = work.set == training_set;
  Cursor::Evaluation& evaluation = cursor.evaluations[work.set];
  std::uint64_t& dry_batches = trains ? cursor.dry_batches : evaluation.dry_batches;
  const bool is_over = ++dry_batches >= set.shards || work.ends_pass;
  if (is_over && dry_batches > work.position / set.batch_size) {
    throw bad_input(
        fmt::format("data.{} has given no batch in {}; its __iter__ must start anew each time, and "
                    "with data.drop_last fill a batch",
                    set.name, trains ? fmt::format("pass {}", work.pass + 1) : "an evaluation"));
  }
  (trains ? cursor.position : evaluation.position) = is_over ? 0 : work.position + work.rows;
  if (is_over) {
    dry_batches = 0;
    cursor.pass += trains ? 1 : 0;
    evaluation.done_at_step = work.step;
  }
  return is_over;
}

void Schedule::fill_indices(const Work& work, std::span<std::uint64_t> indices) const {
  std::iota(indices.begin(), indices.end(), work.position);
  const auto map = [&](const auto& index_at) {
    std::ranges::transform(indices, indices.begin(), index_at);
  };
  const std::uint64_t key = stoker_random_derive(order_key_, work.pass);
  const ClassIndex* classes = sampler_ != nullptr ? sampler_->classes() : nullptr;
  if (sets_[work.set].is_listed) {
    const plugin::Listing& listing = sampler_->listing(work);
    map([&](std::uint64_t position) { return listing.indices[position - listing.first_position]; });
  } else if (work.set == training_set && classes != nullptr) {
    map([&](std::uint64_t position) { return classes->draw(stoker_random_derive(key, position)); });
  } else {
    if (work.set == training_set && shuffles_) {
      map(Shuffle(key, sets_[training_set].samples));
    }
    if (sets_[work.set].selection.is_drawn()) {
      map(sets_[work.set].selection);
    }
  }
}

Value Schedule::to_value(const Cursor& cursor) const {
  Value evaluations = Value::table();
  for (std::size_t number = training_set + 1; number < sets_.size(); ++number) {
    const Cursor::Evaluation& so_far = cursor.evaluations[number];
    evaluations.set(sets_[number].name, Value::table({{"done_at_step", so_far.done_at_step},
                                                      {"position", so_far.position},
                                                      {"dry_batches", so_far.dry_batches}}));
  }
  return Value::table({{"step", cursor.step},
                       {"epoch", cursor.epoch},
                       {"pass", cursor.pass},
                       {"dry_batches", cursor.dry_batches},
                       {"position", cursor.position},
                       {"evaluations", evaluations}});
}

Cursor Schedule::from_value(const Value& stored) const {
  Cursor cursor = start();
  cursor.step = stored["step"].count();
  cursor.epoch = stored["epoch"].count();
  cursor.pass = stored["pass"].count();
  cursor.dry_batches = stored["dry_batches"].count();
  cursor.position = stored["position"].count();
  for (std::size_t number = training_set + 1; number < sets_.size(); ++number) {
    const Value& so_far = stored["evaluations"][sets_[number].name];
    cursor.evaluations[number] = {so_far["done_at_step"].count_or(0),
                                  so_far["position"].count_or(0),
                                  so_far["dry_batches"].count_or(0)};
  }
  return cursor;
}

}  // namespace stoker::data
