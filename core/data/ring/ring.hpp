// The ring of batch slots between a rank and its loaders.
#pragma once

#include <cstdint>
#include <vector>

#include "config/settings.hpp"
#include "data/ring/slot.hpp"
#include "ipc/slot_owners.hpp"

namespace stoker::data {

struct RingSize {
  std::uint64_t slots = 1;
  std::uint64_t slot_bytes = 0;  // the initial size; batches with varying fields may need more
};

// Says whether a rank takes each batch before it runs the previous batch. The rank then needn't
// wait for the batch's copy to the device, or for the ranks' vote on it.
bool looks_ahead(const config::RuntimeSettings& runtime);

RingSize plan_ring(const config::Settings& settings, const std::vector<plugin::SetInfo>& sets);

class Ring : public ipc::SlotOwners {
 public:
  // `memory` is the control block, then the slots. Any process may be the first to use them.
  Ring(std::vector<os::Fd> memory, std::uint64_t slot_bytes);
  static Ring inherited(const RingSize& size);

  Slot& slot(std::size_t number) { return slots_[number]; }

 private:
  std::vector<Slot> slots_;
};

}  // namespace stoker::data
