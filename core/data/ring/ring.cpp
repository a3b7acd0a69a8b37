#include "data/ring/ring.hpp"

#include <algorithm>

#include "foundation/base/share.hpp"
#include "ipc/launch.hpp"

namespace stoker::data {

bool looks_ahead(const config::RuntimeSettings& runtime) {
  return runtime.ranks > 1 || runtime.device != "cpu";
}

RingSize plan_ring(const config::Settings& settings, const std::vector<plugin::SetInfo>& sets) {
  RingSize size;
  for (const plugin::SetInfo& set : sets) {
    std::array<ColumnPlace, STOKER_MAX_FIELDS> places{};
    const std::uint64_t rows = share_of(set.batch_size, 0, settings.runtime.ranks).count;
    size.slot_bytes = std::max(size.slot_bytes, place_dense_fields(set, rows, places));
  }
  size.slot_bytes = os::round_up(size.slot_bytes, os::page_size());
  if (settings.workers > 0) {
    // Each loader gets two slots. Small batches get more, so that a loader wakes once for several.
    constexpr std::uint64_t cheap_bytes = 4U << 20U;
    // A packed batch's size isn't known in advance.
    const bool packs = std::ranges::any_of(
        sets, [](const auto& set) { return set.form == plugin::BatchForm::packed; });
    const std::uint64_t wanted =
        std::max(2 * std::uint64_t{settings.workers} + 2,
                 std::min<std::uint64_t>(packs ? 0 : 16, cheap_bytes / size.slot_bytes));
    size.slots = settings.prefetch.value_or(
        std::clamp<std::uint64_t>(settings.prefetch_bytes / size.slot_bytes, 2, wanted));
  }
  size.slots += looks_ahead(settings.runtime) ? 1U : 0U;
  return size;
}

Ring::Ring(std::vector<os::Fd> memory, std::uint64_t slot_bytes)
    : SlotOwners(memory.front(), memory.size() - 1) {
  for (auto slot = memory.begin() + 1; slot != memory.end(); ++slot) {
    slots_.emplace_back(std::move(*slot), slot_bytes);
  }
}

Ring Ring::inherited(const RingSize& size) {
  std::vector<os::Fd> memory;
  for (int number = 0; number <= static_cast<int>(size.slots); ++number) {
    memory.push_back(os::Fd::inherited(ipc::first_ring_fd + number));
  }
  return {std::move(memory), size.slot_bytes};
}

}  // namespace stoker::data
