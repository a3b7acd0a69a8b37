#include "rank/runtime/stragglers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "foundation/base/units.hpp"

namespace stoker::runtime {

std::optional<std::string> Stragglers::note(const std::vector<WaitTimes>& wait_times) {
  constexpr double window_seconds = 2;
  constexpr std::size_t fewest_votes = 10;
  constexpr double notable_share = 0.3;
  window_.resize(wait_times.size());
  for (std::size_t rank = 0; rank < wait_times.size(); ++rank) {
    window_[rank].elapsed += wait_times[rank].elapsed;
    window_[rank].for_ranks += wait_times[rank].for_ranks;
    window_[rank].for_data += wait_times[rank].for_data;
  }
  const double seconds = window_.front().elapsed;
  if (++votes_ < fewest_votes || seconds < window_seconds) {
    return std::nullopt;
  }
  votes_ = 0;
  std::vector<WaitTimes> ranked = std::exchange(window_, {});
  const auto slowest = static_cast<std::size_t>(
      std::ranges::min_element(ranked, {}, &WaitTimes::for_ranks) - ranked.begin());
  const WaitTimes own = ranked[slowest];
  std::ranges::sort(ranked, {}, &WaitTimes::for_ranks);
  // The slowest rank's wait is the cost of the collectives themselves, so it is subtracted.
  const double lost_share = (ranked[ranked.size() / 2].for_ranks - own.for_ranks) / seconds;
  const auto suspect = lost_share >= notable_share ? std::optional(slowest) : std::nullopt;
  // A rank must lag in two windows in a row, since warming up or a save may fill one window.
  if (std::exchange(suspect_, suspect) != suspect || !suspect || !named_.insert(slowest).second) {
    return std::nullopt;
  }
  const double data_share = own.for_data / seconds;
  return fmt::format(
      "rank {} is a straggler: the others have waited for it for {:.0f}% of the last {}; {}",
      slowest, 100 * lost_share, rough_duration(seconds),
      data_share > lost_share / 2
          ? fmt::format("it waits for data {:.0f}% of the time, so raise data.workers, or check "
                        "its node's storage",
                        100 * data_share)
          : "it has its data in time, so check what else uses its CPUs or GPU");
}

}  // namespace stoker::runtime
