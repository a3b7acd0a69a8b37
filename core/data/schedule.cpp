#include "data/schedule.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/text.hpp"
#include "data/shuffle.hpp"
#include "plugin/errors.hpp"
#include "plugin/services.hpp"

namespace stoker::data {

Schedule::Schedule(const config::Settings& settings, const std::vector<plugin::SetInfo>& sets) {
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
                     shards_itself ? std::max(settings.workers, 1U) : 1});
  }

  const Set& train = sets_[training_set];
  samples_per_pass_ =
      settings.drop_last ? train.samples - train.samples % train.batch_size : train.samples;
  if (samples_per_pass_ == 0) {
    throw refuse("data", "drop_last",
                 fmt::format("data.drop_last leaves nothing of {} in batches of {}; lower "
                             "data.batch_size, or turn it off",
                             counted(train.samples, "training sample"), train.batch_size));
  }
  const bool is_stream = sets[training_set].is_stream;
  if (settings.shuffle && !is_stream) {
    shuffle_key_ = plugin::stream_key(settings.seed, "order");
  }
  const std::uint64_t steps_per_pass =
      is_stream ? 0 : (samples_per_pass_ + train.batch_size - 1) / train.batch_size;
  steps_per_epoch_ = settings.steps_per_epoch > 0 ? settings.steps_per_epoch : steps_per_pass;

  constexpr auto endless = static_cast<std::uint64_t>(std::numeric_limits<std::int64_t>::max());
  if (settings.steps > 0) {
    total_steps_ = settings.steps;
  } else if (steps_per_epoch_ == 0) {
    passes_ = settings.epochs > 0 ? settings.epochs : endless;
  } else {
    total_steps_ = settings.epochs > 0 && settings.epochs <= endless / steps_per_epoch_
                       ? settings.epochs * steps_per_epoch_
                       : endless;
  }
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
      const std::uint64_t left = set.samples - so_far.position;
      return Work{number,
                  cursor.step,
                  cursor.epoch,
                  0,
                  so_far.position,
                  std::min(left, set.batch_size),
                  left <= set.batch_size};
    }
  }
  return std::nullopt;
}

std::optional<Work> Schedule::next(const Cursor& cursor) const {
  if (auto evaluation = next_evaluation(cursor)) {
    return evaluation;
  }
  if (at_last_step(cursor)) {
    return std::nullopt;
  }
  const std::uint64_t left = samples_per_pass_ - cursor.position;
  const std::uint64_t batch_size = sets_[training_set].batch_size;
  return Work{training_set,
              cursor.step + 1,
              (steps_per_epoch_ > 0 ? cursor.step / steps_per_epoch_ : cursor.pass) + 1,
              cursor.pass,
              cursor.position,
              std::min(left, batch_size),
              left <= batch_size};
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
  if (work.set == training_set && shuffle_key_) {
    const Shuffle shuffle(stoker_random_derive(*shuffle_key_, work.pass),
                          sets_[training_set].samples);
    std::transform(indices.begin(), indices.end(), indices.begin(), shuffle);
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
