// The sequence of a run's batches, training and evaluation alike, as a pure function of a cursor.
// Prefetching is just a second cursor further on, so no boundary ever drains the ring.
//
// A stream's end is found only by reading: a batch of which no rank gets a row is dry, and makes no
// step, and the pass is over once each shard's has been.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "config/settings.hpp"
#include "data/order/selection.hpp"
#include "foundation/base/value.hpp"
#include "host/plugin/shapes.hpp"

namespace stoker::data {

class Sampler;

inline constexpr std::size_t training_set = 0;

struct Cursor {
  struct Evaluation {
    std::uint64_t done_at_step = 0;
    std::uint64_t position = 0;
    std::uint64_t dry_batches = 0;
  };

  std::uint64_t step = 0;   // updates made
  std::uint64_t epoch = 0;  // of the latest
  std::uint64_t pass = 0;   // over the training set
  std::uint64_t position = 0;
  std::uint64_t dry_batches = 0;        // in a row
  bool finishing = false;               // this step is the last, whatever was planned
  std::vector<Evaluation> evaluations;  // by set; the first is unused

  std::uint64_t position_in(std::size_t set) const {
    return set == training_set ? position : evaluations[set].position;
  }
};

// One batch.
struct Work {
  std::size_t set = training_set;
  std::uint64_t step = 0;
  std::uint64_t epoch = 0;
  std::uint64_t pass = 0;
  std::uint64_t position = 0;
  std::uint64_t rows = 0;
  bool ends_pass = false;
  std::uint64_t number = 0;  // in its pass
};

class Schedule {
 public:
  // Without a length in `settings`, training never ends. Throws if a set gives no batch.
  Schedule(const config::Settings& settings, const std::vector<plugin::SetInfo>& sets);

  // Needed before next() if a set is listed, and before fill_indices() with class weights too.
  void draw_from(Sampler& sampler) { sampler_ = &sampler; }

  // 0 if the data decides it on the way.
  std::uint64_t total_steps() const { return total_steps_; }
  // As stoker_run gives it.
  const plugin::RunLength& expected_length() const { return expected_; }
  bool ends_epoch(const Cursor& cursor) const {
    return steps_per_epoch_ > 0 ? cursor.step % steps_per_epoch_ == 0 : cursor.pass == cursor.epoch;
  }

  // That each rank reads of a set, a batch from each in turn.
  std::uint32_t shards(std::size_t set) const { return sets_[set].shards; }
  std::uint32_t shard_of(const Work& work) const {
    return static_cast<std::uint32_t>(work.position / sets_[work.set].batch_size %
                                      shards(work.set));
  }

  Cursor start() const;

  // From this cursor come one pass over each of the `chosen` evaluation sets, and no training.
  Cursor evaluation_only(std::uint64_t step, std::uint64_t epoch,
                         const std::vector<std::string>& chosen) const;
  bool at_last_step(const Cursor& cursor) const {
    return cursor.finishing ||
           (total_steps_ > 0 ? cursor.step >= total_steps_ : cursor.pass >= passes_);
  }
  bool evaluation_pending(const Cursor& cursor) const {
    return next_evaluation(cursor).has_value();
  }

  // Nothing at the end of the run.
  std::optional<Work> next(const Cursor& cursor) const;
  static void advance(Cursor& cursor, const Work& work);
  // In its place, for a dry batch. Returns whether the pass is over; throws if it was empty.
  bool pass_over(Cursor& cursor, const Work& work) const;

  void fill_indices(const Work& work, std::span<std::uint64_t> indices) const;

  // Sets are stored by name, so that a resume may add and remove some.
  Value to_value(const Cursor& cursor) const;
  Cursor from_value(const Value& stored) const;

 private:
  struct Set {
    std::string name;
    std::uint64_t samples;
    std::uint64_t batch_size;
    config::Cadence every;
    std::uint32_t shards;
    bool is_listed;
    Selection selection;
  };

  void measure(const config::Settings& settings, const plugin::SetInfo& train);
  // Fills in the rest, from its set, pass and position.
  Work with_rows(Work work) const;
  // Without its rows.
  std::optional<Work> next_evaluation(const Cursor& cursor) const;
  bool is_due(const config::Cadence& every, const Cursor& cursor) const;

  std::vector<Set> sets_;
  Sampler* sampler_ = nullptr;
  std::uint64_t order_key_;
  bool shuffles_ = false;
  std::uint64_t samples_per_pass_ = 0;  // fewer than the set's with drop_last
  std::uint64_t steps_per_epoch_ = 0;
  std::uint64_t total_steps_ = 0;
  std::uint64_t passes_ = 0;  // the run's length otherwise
  plugin::RunLength expected_;
};

}  // namespace stoker::data
