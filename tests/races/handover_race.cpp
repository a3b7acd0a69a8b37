// The ring's protocol, for ThreadSanitizer. The threads share one mapping and plain payloads, since
// it can't tell that two mappings are the same memory.
#include <array>
#include <cstdint>
#include <thread>
#include <vector>

#include "link/handover.hpp"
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
bool live_as_loader(link::Handover& handover, Payloads& payloads, unsigned number) {
  for (int left = 20; const auto slot = handover.claim(number); --left) {
    Payload& payload = payloads.at(*slot);
    payload.answer = left > 0 ? ~payload.order : 0;
    if (left == 0) {
      return true;
    }
    handover.deliver(*slot);
  }
  return false;
}

void supervise(link::Handover& handover, Payloads& payloads, unsigned number) {
  for (bool died = true; died; handover.take_back_from(number)) {
    std::thread([&] { died = live_as_loader(handover, payloads, number); }).join();
  }
}

}  // namespace

TEST_CASE("slots change hands without a race, while loaders die and orders are cancelled") {
  constexpr std::uint64_t orders = 30'000;
  link::Handover handover(os::make_shared_memory("test"), slots);
  Payloads payloads;
  std::vector<std::jthread> supervisors;
  supervisors.reserve(3);
  for (unsigned number = 0; number < 3; ++number) {
    supervisors.emplace_back([&, number] { supervise(handover, payloads, number); });
  }
  std::uint64_t wrong = 0;
  for (std::uint64_t ticket = 0; ticket < orders; ++ticket) {
    const std::size_t slot = ticket % slots;
    if (ticket >= slots && (ticket % 7 != 0 || !handover.cancel(slot))) {
      while (!handover.await(slot)) {
      }
      wrong += payloads.at(slot).answer == ~(ticket - slots) ? 0U : 1U;
    }
    payloads.at(slot) = {ticket, 0};
    handover.order(slot, ticket);
    handover.announce(1);
  }
  handover.close();
  CHECK(wrong == 0);
}
