// Who has each slot of the ring. The rank writes an order into a free slot; whichever loader is
// free claims the oldest order and writes the batch in place; the rank reads it there. A slot
// changes hands by one atomic word, so there is no lock for a dead process to hold, and that word
// names the loader whose work would have to be redone.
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

  // For the rank.
  static constexpr unsigned any_loader = ~0U;
  void order(std::size_t slot, std::uint64_t ticket, unsigned loader = any_loader);
  // Sleeping loaders learn of orders only by this, which costs a system call.
  void announce(std::uint32_t orders);
  bool is_ready(std::size_t slot) const;
  // Gives up after a moment, so that the caller can notice a stop request.
  bool await(std::size_t slot);
  // False if a loader has claimed the order already.
  bool cancel(std::size_t slot);
  void close();

  // For loaders.
  std::optional<std::size_t> try_claim(unsigned loader);
  // Nothing once the ring is closed.
  std::optional<std::size_t> claim(unsigned loader);
  void deliver(std::size_t slot);
  bool is_closed() const;

  // For the supervisor, once that loader is dead: its order is open again.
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
