// Retention decides which checkpoints to keep. It touches no file.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace stoker::checkpoint {

struct Kept {
  std::uint64_t step = 0;
  std::optional<double> score{};  // the value of checkpoint.best's metric at that step
  bool pinned = false;            // by checkpoint.keep_every_steps
};

class Retention {
 public:
  struct Policy {
    std::size_t keep_last = 1;
    std::size_t keep_best = 0;
    bool higher_is_better = false;
  };

  Retention(Policy policy, std::vector<Kept> present)
      : policy_(policy), kept_(std::move(present)) {}

  // Returns whether a checkpoint with this score would be among the best. Earlier steps win ties.
  bool would_be_best(std::uint64_t step, double score) const;

  // Adds a checkpoint that is newer than all others, or replaces the newest. Returns the steps of
  // the checkpoints that are no longer wanted.
  std::vector<std::uint64_t> admit(const Kept& newest);

  std::optional<Kept> best() const;
  bool is_pinned(std::uint64_t step) const;

  // Returns the steps that this policy keeps, but that the policy `other` might remove sooner.
  // `is_same_metric` says whether both policies rank checkpoints by the same metric.
  std::vector<std::uint64_t> endangered_by(const Policy& other, bool is_same_metric) const;

 private:
  std::vector<Kept> best_of(std::vector<Kept> candidates) const;

  Policy policy_;
  std::vector<Kept> kept_;  // sorted by step
};

}  // namespace stoker::checkpoint
