#include "storage/checkpoint/retention.hpp"

#include <algorithm>
#include <cmath>

namespace stoker::checkpoint {
namespace {

bool has_step(const std::vector<Kept>& list, std::uint64_t step) {
  return std::ranges::find(list, step, &Kept::step) != list.end();
}

void put_last(std::vector<Kept>& list, const Kept& newest) {
  std::erase_if(list, [&](const Kept& kept) { return kept.step == newest.step; });
  list.push_back(newest);
}

}  // namespace

std::vector<Kept> Retention::best_of(std::vector<Kept> candidates) const {
  std::erase_if(candidates,
                [](const Kept& kept) { return !kept.score || !std::isfinite(*kept.score); });
  std::sort(candidates.begin(), candidates.end(), [&](const Kept& a, const Kept& b) {
    return a.score == b.score ? a.step < b.step : (a.score > b.score) == policy_.higher_is_better;
  });
  candidates.resize(std::min(candidates.size(), policy_.keep_best));
  return candidates;
}

bool Retention::would_be_best(std::uint64_t step, double score) const {
  std::vector<Kept> candidates = kept_;
  put_last(candidates, {step, score});
  return has_step(best_of(std::move(candidates)), step);
}

std::vector<std::uint64_t> Retention::admit(const Kept& newest) {
  put_last(kept_, newest);
  const std::vector<Kept> best = best_of(kept_);
  std::vector<std::uint64_t> unwanted;
  for (std::size_t at = 0; at + policy_.keep_last < kept_.size(); ++at) {
    if (!kept_[at].pinned && !has_step(best, kept_[at].step)) {
      unwanted.push_back(kept_[at].step);
    }
  }
  std::erase_if(kept_, [&](const Kept& kept) {
    return std::binary_search(unwanted.begin(), unwanted.end(), kept.step);
  });
  return unwanted;
}

std::optional<Kept> Retention::best() const {
  const std::vector<Kept> ranked = best_of(kept_);
  return ranked.empty() ? std::nullopt : std::optional(ranked.front());
}

bool Retention::is_pinned(std::uint64_t step) const {
  return std::ranges::any_of(kept_,
                             [&](const Kept& kept) { return kept.step == step && kept.pinned; });
}

std::vector<std::uint64_t> Retention::endangered_by(const Policy& other,
                                                    bool is_same_metric) const {
  const bool loses_best = !is_same_metric || other.higher_is_better != policy_.higher_is_better ||
                          other.keep_best < policy_.keep_best;
  const std::vector<Kept> best = best_of(kept_);
  std::vector<std::uint64_t> steps;
  for (std::size_t at = 0; at < kept_.size(); ++at) {
    const bool is_recent = at + policy_.keep_last >= kept_.size();
    if (!kept_[at].pinned && ((loses_best && has_step(best, kept_[at].step)) ||
                              (is_recent && other.keep_last < policy_.keep_last))) {
      steps.push_back(kept_[at].step);
    }
  }
  return steps;
}

}  // namespace stoker::checkpoint
