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
  std::uint64_t slot_bytes = 0;  // at first; batches with varying fields may need more
};

// Whether a rank takes each batch before it runs the one before, so that the batch's copy to the
// device, and the ranks' agreement on it, cost no wait.
bool looks_ahead(const config::RuntimeSettings& runtime);

RingSize plan_ring(const config::Settings& settings, const std::vector<plugin::SetInfo>& sets);

class Ring : public ipc::SlotOwners {
 public:
  // `memory` is the control block, then the slots; any process may be the first to use them.
  Ring(std::vector<os::Fd> memory, std::uint64_t slot_bytes);
  static Ring inherited(const RingSize& size);

  Slot& slot(std::size_t number) { return slots_[number]; }

 private:
  std::vector<Slot> slots_;
};

}  // namespace stoker::data
