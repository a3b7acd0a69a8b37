// A schedule gives the sequence of a run's training and evaluation batches, as a pure function of a
// cursor. Prefetching runs a second cursor ahead, so the ring stays full across epochs.
//
// Only reading finds a stream's end. A batch in which no rank gets a row is "dry", and makes no
// step. The pass is over once every shard has given a dry batch.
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
  std::uint64_t epoch = 0;  // the epoch of the latest update
  std::uint64_t pass = 0;   // over the training set
  std::uint64_t position = 0;
  std::uint64_t dry_batches = 0;        // consecutive dry batches
  bool finishing = false;               // this step is the last, whatever was planned
  std::vector<Evaluation> evaluations;  // by set; the training set's entry is unused

  std::uint64_t position_in(std::size_t set) const {
    return set == training_set ? position : evaluations[set].position;
  }
};

// Identifies one batch.
struct Work {
  std::size_t set = training_set;
  std::uint64_t step = 0;
  std::uint64_t epoch = 0;
  std::uint64_t pass = 0;
  std::uint64_t position = 0;
  std::uint64_t rows = 0;
  bool ends_pass = false;
  std::uint64_t number = 0;  // the batch's number in its pass
};

class Schedule {
 public:
  // Without a length in `settings`, training never ends. Throws if a set gives no batch.
  Schedule(const config::Settings& settings, const std::vector<plugin::SetInfo>& sets);

  // Call this before next() if a set is listed, and before fill_indices() with class weights too.
  void draw_from(Sampler& sampler) { sampler_ = &sampler; }

  // Returns 0 if the number of steps depends on data that hasn't been read yet.
  std::uint64_t total_steps() const { return total_steps_; }
  // Returns the length that plugins see in stoker_run, which may be an estimate.
  const plugin::RunLength& expected_length() const { return expected_; }
  bool ends_epoch(const Cursor& cursor) const {
    return steps_per_epoch_ > 0 ? cursor.step % steps_per_epoch_ == 0 : cursor.pass == cursor.epoch;
  }

  // Returns how many shards of a set each rank reads. The shards take turns, a batch at a time.
  std::uint32_t shards(std::size_t set) const { return sets_[set].shards; }
  std::uint32_t shard_of(const Work& work) const {
    return static_cast<std::uint32_t>(work.position / sets_[work.set].batch_size %
                                      shards(work.set));
  }

  Cursor start() const;

  // Returns a cursor for one pass over each of the `chosen` evaluation sets, without training.
  Cursor evaluation_only(std::uint64_t step, std::uint64_t epoch,
                         const std::vector<std::string>& chosen) const;
  bool at_last_step(const Cursor& cursor) const {
    return cursor.finishing ||
           (total_steps_ > 0 ? cursor.step >= total_steps_ : cursor.pass >= passes_);
  }
  bool evaluation_pending(const Cursor& cursor) const {
    return next_evaluation(cursor).has_value();
  }

  // Returns nothing at the end of the run.
  std::optional<Work> next(const Cursor& cursor) const;
  static void advance(Cursor& cursor, const Work& work);
  // Replaces advance() for a dry batch. Returns whether the pass is over; throws if it was empty.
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

  static constexpr std::uint64_t endless = INT64_MAX;

  void measure(const config::Settings& settings, const plugin::SetInfo& train);
  void estimate_length(const config::Settings& settings, const plugin::SetInfo& train);
  // Completes `work` from its set, pass and position.
  Work with_rows(Work work) const;
  // The result still needs with_rows().
  std::optional<Work> next_evaluation(const Cursor& cursor) const;
  bool is_due(const config::Cadence& every, const Cursor& cursor) const;

  std::vector<Set> sets_;
  Sampler* sampler_ = nullptr;
  std::uint64_t order_key_;
  bool shuffles_ = false;
  std::uint64_t samples_per_pass_ = 0;  // with drop_last, this may be less than the set's size
  std::uint64_t steps_per_epoch_ = 0;
  std::uint64_t total_steps_ = 0;
  std::uint64_t passes_ = 0;  // the run's length, if total_steps_ is 0
  plugin::RunLength expected_;
};

}  // namespace stoker::data
