#include "data/ring.hpp"

#include <algorithm>
#include <limits>

#include "link/launch.hpp"

namespace stoker::data {
namespace {

enum SlotState : std::uint32_t {
  slot_free,
  slot_ordered,
  slot_ready,
  slot_claimed /* + the loader's number */
};

}  // namespace

struct alignas(64) Ring::Control {
  os::FutexWord announcements;
  std::atomic<std::uint32_t> sleepers;
  std::atomic<bool> closed;
};

struct alignas(64) Ring::SlotControl {
  os::FutexWord state;
  std::atomic<std::uint64_t> ticket;
  std::atomic<bool> awaited;
};

RingSize plan_ring(const config::Settings& settings, const std::vector<plugin::SetInfo>& sets) {
  RingSize size;
  for (const plugin::SetInfo& set : sets) {
    std::array<ColumnPlace, STOKER_MAX_FIELDS> places{};
    size.slot_bytes = std::max(size.slot_bytes, place_dense_fields(set, set.batch_size, places));
  }
  size.slot_bytes = os::round_up(size.slot_bytes, os::page_size());
  if (settings.workers > 0) {
    // Two for each loader. Small batches get more, since a loader then wakes once for several.
    constexpr std::uint64_t cheap_bytes = 4U << 20U;
    const std::uint64_t wanted =
        std::max(2 * std::uint64_t{settings.workers} + 2,
                 std::min<std::uint64_t>(16, cheap_bytes / size.slot_bytes));
    size.slots = settings.prefetch.value_or(
        std::clamp<std::uint64_t>(settings.prefetch_bytes / size.slot_bytes, 2, wanted));
  }
  return size;
}

Ring::Ring(std::vector<os::Fd> memory, std::uint64_t slot_bytes) {
  constexpr std::string_view what = "the ring";
  const std::uint64_t control_bytes = sizeof(Control) + (memory.size() - 1) * sizeof(SlotControl);
  os::grow_shared_memory(memory.front(), control_bytes, what);
  control_ = os::Mapping(memory.front(), 0, control_bytes, os::Access::read_write, what);
  for (auto slot = memory.begin() + 1; slot != memory.end(); ++slot) {
    slots_.emplace_back(std::move(*slot), slot_bytes);
  }
}

Ring Ring::inherited(const RingSize& size) {
  std::vector<os::Fd> memory;
  for (int number = 0; number <= static_cast<int>(size.slots); ++number) {
    memory.push_back(os::Fd::inherited(link::first_ring_fd + number));
  }
  return {std::move(memory), size.slot_bytes};
}

Ring::Control& Ring::control() const { return *reinterpret_cast<Control*>(control_.data()); }

Ring::SlotControl& Ring::control(std::size_t slot) const {
  return reinterpret_cast<SlotControl*>(control_.data() + sizeof(Control))[slot];
}

void Ring::order(std::size_t slot, std::uint64_t ticket) {
  control(slot).ticket = ticket;
  control(slot).state = slot_ordered;
}

void Ring::announce(std::uint32_t orders) {
  ++control().announcements;
  if (control().sleepers > 0) {
    os::futex_wake(control().announcements, orders);
  }
}

bool Ring::is_ready(std::size_t slot) const { return control(slot).state == slot_ready; }

bool Ring::await(std::size_t slot) {
  constexpr timespec moment{0, 20'000'000};
  SlotControl& wanted = control(slot);
  wanted.awaited = true;
  if (const std::uint32_t state = wanted.state; state != slot_ready) {
    os::futex_wait(wanted.state, state, &moment);
  }
  wanted.awaited = false;
  return is_ready(slot);
}

bool Ring::cancel(std::size_t slot) {
  std::uint32_t expected = slot_ordered;
  return control(slot).state.compare_exchange_strong(expected, slot_free);
}

void Ring::close() {
  control().closed = true;
  announce(std::numeric_limits<std::int32_t>::max());
}

std::optional<std::size_t> Ring::try_claim(unsigned loader) {
  while (true) {
    std::optional<std::size_t> oldest;
    for (std::size_t slot = 0; slot < size(); ++slot) {
      if (control(slot).state == slot_ordered &&
          (!oldest || control(slot).ticket < control(*oldest).ticket)) {
        oldest = slot;
      }
    }
    std::uint32_t expected = slot_ordered;
    if (!oldest ||
        control(*oldest).state.compare_exchange_strong(expected, slot_claimed + loader)) {
      return oldest;
    }
  }
}

std::optional<std::size_t> Ring::claim(unsigned loader) {
  while (true) {
    // Read first: an announcement or a closing after this makes the wait return at once.
    const std::uint32_t heard = control().announcements;
    if (control().closed) {
      return std::nullopt;
    }
    if (const auto slot = try_claim(loader)) {
      return slot;
    }
    ++control().sleepers;
    os::futex_wait(control().announcements, heard);
    --control().sleepers;
  }
}

void Ring::deliver(std::size_t slot) {
  control(slot).state = slot_ready;
  if (control(slot).awaited) {
    os::futex_wake(control(slot).state, 1);
  }
}

}  // namespace stoker::data
