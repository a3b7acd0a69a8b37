// The ring of batch slots between a rank and its loaders. The rank writes an order into a free
// slot; whichever loader is free claims the oldest order and writes the batch in place; the rank
// reads it there. A slot changes hands by one atomic word, so there is no lock for a dead process
// to hold, and that word names the loader whose work would have to be redone.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "config/settings.hpp"
#include "data/slot.hpp"
#include "os/futex.hpp"

namespace stoker::data {

struct RingSize {
  std::uint64_t slots = 1;
  std::uint64_t slot_bytes = 0;  // at first; batches with varying fields may need more
};

RingSize plan_ring(const config::Settings& settings, const std::vector<plugin::SetInfo>& sets);

class Ring {
 public:
  // `memory` is the control block, then the slots; any process may be the first to use them.
  Ring(std::vector<os::Fd> memory, std::uint64_t slot_bytes);
  static Ring inherited(const RingSize& size);

  std::size_t size() const { return slots_.size(); }
  Slot& slot(std::size_t number) { return slots_[number]; }

  // For the rank.
  void order(std::size_t slot, std::uint64_t ticket);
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

 private:
  struct Control;
  struct SlotControl;

  Control& control() const;
  SlotControl& control(std::size_t slot) const;

  os::Mapping control_;
  std::vector<Slot> slots_;
};

}  // namespace stoker::data
