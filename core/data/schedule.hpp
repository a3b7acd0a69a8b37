// The sequence of a run's batches, training and evaluation alike, as a pure function of a cursor.
// Prefetching is just a second cursor further on, so no boundary ever drains the ring.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/value.hpp"
#include "config/settings.hpp"
#include "plugin/shapes.hpp"

namespace stoker::data {

inline constexpr std::size_t training_set = 0;

struct Cursor {
  struct Evaluation {
    std::uint64_t done_at_step = 0;
    std::uint64_t position = 0;
  };

  std::uint64_t step = 0;  // updates made
  std::uint64_t pass = 0;  // over the training set
  std::uint64_t position = 0;
  bool finishing = false;               // this step is the last, whatever was planned
  std::vector<Evaluation> evaluations;  // by set; the first is unused
};

// One batch.
struct Work {
  std::size_t set = training_set;
  std::uint64_t step = 0;
  std::uint64_t pass = 0;
  std::uint64_t position = 0;
  std::uint64_t rows = 0;
  bool ends_pass = false;
};

class Schedule {
 public:
  // Without a length in `settings`, training never ends. Throws if a set gives no batch.
  Schedule(const config::Settings& settings, const std::vector<plugin::SetInfo>& sets);

  std::uint64_t total_steps() const { return total_steps_; }
  std::uint64_t steps_per_epoch() const { return steps_per_epoch_; }
  std::uint64_t epoch_of(std::uint64_t step) const {
    return (step + steps_per_epoch_ - 1) / steps_per_epoch_;
  }

  Cursor start() const;
  bool at_last_step(const Cursor& cursor) const {
    return cursor.finishing || cursor.step >= total_steps_;
  }
  bool evaluation_pending(const Cursor& cursor) const {
    return next_evaluation(cursor).has_value();
  }

  // Nothing at the end of the run.
  std::optional<Work> next(const Cursor& cursor) const;
  static void advance(Cursor& cursor, const Work& work);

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
  };

  std::optional<Work> next_evaluation(const Cursor& cursor) const;
  bool is_due(const config::Cadence& every, std::uint64_t step) const;

  std::vector<Set> sets_;
  std::optional<std::uint64_t> shuffle_key_;
  std::uint64_t samples_per_pass_ = 0;  // fewer than the set's with drop_last
  std::uint64_t steps_per_epoch_ = 0;
  std::uint64_t total_steps_ = 0;
};

}  // namespace stoker::data
