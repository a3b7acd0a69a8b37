#include "data/ring/ring.hpp"

#include <fcntl.h>

#include <thread>

#include "support/catch.hpp"

using namespace stoker;

namespace {

// Each Ring made from this has mappings of its own, as another process would.
struct RingMemory {
  std::vector<os::Fd> pieces;

  explicit RingMemory(std::size_t slots) {
    while (pieces.size() <= slots) {
      pieces.push_back(os::make_shared_memory("test"));
    }
  }

  data::Ring attach() const {
    std::vector<os::Fd> copies;
    copies.reserve(pieces.size());
    for (const os::Fd& piece : pieces) {
      copies.emplace_back(::fcntl(piece.get(), F_DUPFD_CLOEXEC, 0));
    }
    return {std::move(copies), 4096};
  }
};

}  // namespace

TEST_CASE("loaders claim the oldest order, which can then no longer be cancelled") {
  data::Ring ring = RingMemory(3).attach();
  ring.order(2, 10);
  ring.order(0, 11);
  ring.order(1, 12);
  CHECK(ring.try_claim(0) == 2U);
  CHECK_FALSE(ring.cancel(2));
  CHECK(ring.cancel(0));
  CHECK(ring.try_claim(1) == 1U);
  CHECK_FALSE(ring.try_claim(0));
  CHECK_FALSE(ring.is_ready(2));
}

TEST_CASE("every order is answered once, by racing loaders, in slots that grow") {
  constexpr std::uint64_t slots = 3;
  constexpr std::uint64_t orders = 20'000;
  const RingMemory memory(slots);
  data::Ring ring = memory.attach();
  std::atomic<std::uint64_t> answers = 0;
  std::vector<std::thread> loaders;
  loaders.reserve(4);
  for (unsigned number = 0; number < 4; ++number) {
    loaders.emplace_back([&, number] {
      data::Ring own = memory.attach();
      while (const auto claimed = own.claim(number)) {
        data::Slot& slot = own.slot(*claimed);
        const std::uint64_t ticket = slot.header().pass;
        slot.reserve(4096 + 8 * ticket + 8);
        *slot.at<std::uint64_t>(4096 + 8 * ticket) = ~ticket;
        ++answers;
        own.deliver(*claimed);
      }
    });
  }
  std::uint64_t right = 0;
  for (std::uint64_t ticket = 0; ticket < orders + slots; ++ticket) {
    data::Slot& slot = ring.slot(ticket % slots);
    if (ticket >= slots) {
      const std::uint64_t place = 4096 + 8 * (ticket - slots);
      while (!ring.await(ticket % slots)) {
      }
      right +=
          slot.follow(place + 8) && *slot.at<std::uint64_t>(place) == ~(ticket - slots) ? 1U : 0U;
    }
    if (ticket < orders) {
      slot.header().pass = ticket;
      ring.order(ticket % slots, ticket);
      ring.announce(1);
    }
  }
  ring.close();
  for (std::thread& loader : loaders) {
    loader.join();
  }
  CHECK(right == orders);
  CHECK(answers == orders);
}
