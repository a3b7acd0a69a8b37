#include "ipc/slot_owners.hpp"

#include <limits>

namespace stoker::ipc {
namespace {

enum SlotState : std::uint32_t {
  slot_free,
  slot_ordered,
  slot_ready,
  slot_claimed /* + the loader's number */
};

}  // namespace

struct alignas(64) SlotOwners::Control {
  os::FutexWord announcements;
  std::atomic<std::uint32_t> sleepers;
  std::atomic<bool> closed;
  std::atomic<bool> names_loaders;
};

struct alignas(64) SlotOwners::SlotControl {
  os::FutexWord state;
  std::atomic<std::uint64_t> ticket;
  std::atomic<unsigned> loader;
  std::atomic<bool> awaited;
};

SlotOwners::SlotOwners(const os::Fd& memory, std::size_t slots) : slots_(slots) {
  constexpr std::string_view what = "the ring";
  const std::uint64_t bytes = sizeof(Control) + slots * sizeof(SlotControl);
  os::grow_shared_memory(memory, bytes, what);
  mapping_ = os::Mapping(memory, 0, bytes, os::Access::read_write, what);
}

SlotOwners::Control& SlotOwners::control() const {
  return *reinterpret_cast<Control*>(mapping_.data());
}

SlotOwners::SlotControl& SlotOwners::control(std::size_t slot) const {
  return reinterpret_cast<SlotControl*>(mapping_.data() + sizeof(Control))[slot];
}

void SlotOwners::order(std::size_t slot, std::uint64_t ticket, unsigned loader) {
  if (loader != any_loader) {
    control().names_loaders = true;
  }
  control(slot).loader = loader;
  control(slot).ticket = ticket;
  control(slot).state = slot_ordered;
}

void SlotOwners::announce(std::uint32_t orders) {
  ++control().announcements;
  if (control().sleepers > 0) {
    // A futex can't wake a chosen loader, so wake them all if orders name their loaders.
    os::futex_wake(control().announcements,
                   control().names_loaders ? std::numeric_limits<std::int32_t>::max() : orders);
  }
}

bool SlotOwners::is_ready(std::size_t slot) const { return control(slot).state == slot_ready; }

bool SlotOwners::await(std::size_t slot) {
  constexpr timespec moment{0, 20'000'000};
  SlotControl& wanted = control(slot);
  wanted.awaited = true;
  if (const std::uint32_t state = wanted.state; state != slot_ready) {
    os::futex_wait(wanted.state, state, &moment);
  }
  wanted.awaited = false;
  if (wanted.state == slot_ordered) {
    announce(1);  // the loader that was woken may have been stopped or killed since
  }
  return is_ready(slot);
}

bool SlotOwners::cancel(std::size_t slot) {
  std::uint32_t expected = slot_ordered;
  return control(slot).state.compare_exchange_strong(expected, slot_free);
}

void SlotOwners::close() {
  control().closed = true;
  announce(std::numeric_limits<std::int32_t>::max());
}

std::optional<std::size_t> SlotOwners::try_claim(unsigned loader) {
  const auto is_ours = [&](std::size_t slot) {
    const unsigned named = control(slot).loader;
    return named == any_loader || named == loader;
  };
  while (true) {
    std::optional<std::size_t> oldest;
    for (std::size_t slot = 0; slot < size(); ++slot) {
      if (control(slot).state == slot_ordered && is_ours(slot) &&
          (!oldest || control(slot).ticket < control(*oldest).ticket)) {
        oldest = slot;
      }
    }
    std::uint32_t expected = slot_ordered;
    if (!oldest) {
      return oldest;
    }
    if (control(*oldest).state.compare_exchange_strong(expected, slot_claimed + loader)) {
      if (is_ours(*oldest)) {
        return oldest;
      }
      // The order was replaced by an order for another loader, so release the slot.
      control(*oldest).state = slot_ordered;
      announce(1);
    }
  }
}

std::optional<std::size_t> SlotOwners::claim(unsigned loader) {
  while (true) {
    // The counter is read first, so that a later announce() or close() ends the wait at once.
    const std::uint32_t received = control().announcements;
    if (control().closed) {
      return std::nullopt;
    }
    if (const auto slot = try_claim(loader)) {
      return slot;
    }
    ++control().sleepers;
    os::futex_wait(control().announcements, received);
    --control().sleepers;
  }
}

void SlotOwners::deliver(std::size_t slot) {
  control(slot).state = slot_ready;
  if (control(slot).awaited) {
    os::futex_wake(control(slot).state, 1);
  }
}

bool SlotOwners::is_closed() const { return control().closed; }

void SlotOwners::take_back_from(unsigned loader) {
  for (std::size_t slot = 0; slot < size(); ++slot) {
    std::uint32_t expected = slot_claimed + loader;
    control(slot).state.compare_exchange_strong(expected, slot_ordered);
  }
  announce(static_cast<std::uint32_t>(size()));
}

}  // namespace stoker::ipc
