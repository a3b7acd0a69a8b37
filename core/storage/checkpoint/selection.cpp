#include "storage/checkpoint/selection.hpp"

#include "foundation/base/failure.hpp"

namespace stoker::checkpoint {
namespace {

// A live run may remove the checkpoint while it is being read.
Value metrics_at(const Store& store, std::uint64_t step) {
  try {
    return store.manifest(step).value_or(Value())["metrics"];
  } catch (const Failure&) {
    if (os::exists(store.path_of(step))) {
      throw;
    }
    return {};
  }
}

}  // namespace

std::optional<Kept> best_in(const Store& store, const std::string& metric, bool higher_is_better) {
  if (metric.empty()) {
    return std::nullopt;
  }
  std::vector<Kept> scored;
  for (const std::uint64_t step : store.steps()) {
    if (const Value metrics = metrics_at(store, step); metrics.has(metric)) {
      scored.push_back({step, metrics[metric].real()});
    }
  }
  return Retention({.keep_best = 1, .higher_is_better = higher_is_better}, scored).best();
}

Value describe_best(const Store& store, const Kept& best, const std::string& metric) {
  return Value::table({{"checkpoint", store.path_of(best.step).filename().string()},
                       {"step", best.step},
                       {"metric", metric},
                       {"value", best.score.value_or(0)},
                       {"metrics", metrics_at(store, best.step)}});
}

}  // namespace stoker::checkpoint
