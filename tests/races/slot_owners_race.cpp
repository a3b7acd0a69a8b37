// The ring's protocol, for ThreadSanitizer. The threads share one mapping and plain payloads, since
// it can't tell that two mappings are the same memory.
#include <array>
#include <cstdint>
#include <thread>
#include <vector>

#include "ipc/slot_owners.hpp"
#include "support/catch.hpp"

using namespace stoker;

namespace {

constexpr std::uint64_t slots = 3;

struct Payload {
  std::uint64_t order = 0;
  std::uint64_t answer = 0;
};
using Payloads = std::array<Payload, slots>;

// Returns true if it "dies", in the middle of a batch.
bool live_as_loader(ipc::SlotOwners& slot_owners, Payloads& payloads, unsigned number) {
  for (int left = 20; const auto slot = slot_owners.claim(number); --left) {
    Payload& payload = payloads.at(*slot);
    payload.answer = left > 0 ? ~payload.order : 0;
    if (left == 0) {
      return true;
    }
    slot_owners.deliver(*slot);
  }
  return false;
}

void supervise(ipc::SlotOwners& slot_owners, Payloads& payloads, unsigned number) {
  for (bool died = true; died; slot_owners.take_back_from(number)) {
    std::thread([&] { died = live_as_loader(slot_owners, payloads, number); }).join();
  }
}

}  // namespace

TEST_CASE("slots change hands without a race, while loaders die and orders are cancelled") {
  constexpr std::uint64_t orders = 30'000;
  ipc::SlotOwners slot_owners(os::make_shared_memory("test"), slots);
  Payloads payloads;
  std::vector<std::jthread> supervisors;
  supervisors.reserve(3);
  for (unsigned number = 0; number < 3; ++number) {
    supervisors.emplace_back([&, number] { supervise(slot_owners, payloads, number); });
  }
  std::uint64_t wrong = 0;
  for (std::uint64_t ticket = 0; ticket < orders; ++ticket) {
    const std::size_t slot = ticket % slots;
    if (ticket >= slots && (ticket % 7 != 0 || !slot_owners.cancel(slot))) {
      while (!slot_owners.await(slot)) {
      }
      wrong += payloads.at(slot).answer == ~(ticket - slots) ? 0U : 1U;
    }
    payloads.at(slot) = {ticket, 0};
    slot_owners.order(slot, ticket);
    slot_owners.announce(1);
  }
  slot_owners.close();
  CHECK(wrong == 0);
}
