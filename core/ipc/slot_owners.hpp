// Tracks who owns each slot of the ring. The rank writes an order into a free slot. Any free loader
// claims the oldest order and writes the batch in place, where the rank reads it. One atomic word
// transfers a slot, so there is no lock for a dead process to hold. That word also names the
// loader, so that a dead loader's work can be redone.
#pragma once

#include <cstdint>
#include <optional>

#include "foundation/os/futex.hpp"
#include "foundation/os/memory.hpp"

namespace stoker::ipc {

class SlotOwners {
 public:
  // Any process may be the first to use `memory`.
  SlotOwners(const os::Fd& memory, std::size_t slots);

  std::size_t size() const { return slots_; }

  // The rank calls this group of functions.
  static constexpr unsigned any_loader = ~0U;
  void order(std::size_t slot, std::uint64_t ticket, unsigned loader = any_loader);
  // Wakes sleeping loaders, which otherwise don't see new orders. It costs a system call.
  void announce(std::uint32_t orders);
  bool is_ready(std::size_t slot) const;
  // Waits at most 20 ms for the slot to be ready, so that the caller can notice a stop request.
  bool await(std::size_t slot);
  // Returns false if a loader has already claimed the order.
  bool cancel(std::size_t slot);
  void close();

  // Loaders call this group of functions.
  std::optional<std::size_t> try_claim(unsigned loader);
  // Waits for an order. Returns nothing once the ring is closed.
  std::optional<std::size_t> claim(unsigned loader);
  void deliver(std::size_t slot);
  bool is_closed() const;

  // Reopens a dead loader's order. The supervisor calls this.
  void take_back_from(unsigned loader);

 private:
  struct Control;
  struct SlotControl;

  Control& control() const;
  SlotControl& control(std::size_t slot) const;

  std::size_t slots_;
  os::Mapping mapping_;
};

}  // namespace stoker::ipc
