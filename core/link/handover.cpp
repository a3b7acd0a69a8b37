#include "link/handover.hpp"

#include <limits>

namespace stoker::link {
namespace {

enum SlotState : std::uint32_t {
  slot_free,
  slot_ordered,
  slot_ready,
  slot_claimed /* + the loader's number */
};

}  // namespace

struct alignas(64) Handover::Control {
  os::FutexWord announcements;
  std::atomic<std::uint32_t> sleepers;
  std::atomic<bool> closed;
  std::atomic<bool> names_loaders;
};

struct alignas(64) Handover::SlotControl {
  os::FutexWord state;
  std::atomic<std::uint64_t> ticket;
  std::atomic<unsigned> loader;
  std::atomic<bool> awaited;
};

Handover::Handover(const os::Fd& memory, std::size_t slots) : slots_(slots) {
  constexpr std::string_view what = "the ring";
  const std::uint64_t bytes = sizeof(Control) + slots * sizeof(SlotControl);
  os::grow_shared_memory(memory, bytes, what);
  mapping_ = os::Mapping(memory, 0, bytes, os::Access::read_write, what);
}

Handover::Control& Handover::control() const {
  return *reinterpret_cast<Control*>(mapping_.data());
}

Handover::SlotControl& Handover::control(std::size_t slot) const {
  return reinterpret_cast<SlotControl*>(mapping_.data() + sizeof(Control))[slot];
}

void Handover::order(std::size_t slot, std::uint64_t ticket, unsigned loader) {
  if (loader != any_loader) {
    control().names_loaders = true;
  }
  control(slot).loader = loader;
  control(slot).ticket = ticket;
  control(slot).state = slot_ordered;
}

void Handover::announce(std::uint32_t orders) {
  ++control().announcements;
  if (control().sleepers > 0) {
    // There is no waking one in particular.
    os::futex_wake(control().announcements,
                   control().names_loaders ? std::numeric_limits<std::int32_t>::max() : orders);
  }
}

bool Handover::is_ready(std::size_t slot) const { return control(slot).state == slot_ready; }

bool Handover::await(std::size_t slot) {
  constexpr timespec moment{0, 20'000'000};
  SlotControl& wanted = control(slot);
  wanted.awaited = true;
  if (const std::uint32_t state = wanted.state; state != slot_ready) {
    os::futex_wait(wanted.state, state, &moment);
  }
  wanted.awaited = false;
  if (wanted.state == slot_ordered) {
    announce(1);  // the loader that was woken for it may have been stopped or killed since
  }
  return is_ready(slot);
}

bool Handover::cancel(std::size_t slot) {
  std::uint32_t expected = slot_ordered;
  return control(slot).state.compare_exchange_strong(expected, slot_free);
}

void Handover::close() {
  control().closed = true;
  announce(std::numeric_limits<std::int32_t>::max());
}

std::optional<std::size_t> Handover::try_claim(unsigned loader) {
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
      // The order that we saw has been replaced since.
      control(*oldest).state = slot_ordered;
      announce(1);
    }
  }
}

std::optional<std::size_t> Handover::claim(unsigned loader) {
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

void Handover::deliver(std::size_t slot) {
  control(slot).state = slot_ready;
  if (control(slot).awaited) {
    os::futex_wake(control(slot).state, 1);
  }
}

bool Handover::is_closed() const { return control().closed; }

void Handover::take_back_from(unsigned loader) {
  for (std::size_t slot = 0; slot < size(); ++slot) {
    std::uint32_t expected = slot_claimed + loader;
    control(slot).state.compare_exchange_strong(expected, slot_ordered);
  }
  announce(static_cast<std::uint32_t>(size()));
}

}  // namespace stoker::link
