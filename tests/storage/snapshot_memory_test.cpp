#include "storage/checkpoint/snapshot_memory.hpp"

#include <unistd.h>

#include "support/catch.hpp"

using namespace stoker;

namespace {

constexpr std::uint64_t mebibyte = 1U << 20U;

std::string seal(checkpoint::SnapshotMemory& memory, std::uint64_t number, const std::string& stem,
                 std::string bytes) {
  memory.begin(number);
  checkpoint::Snapshot snapshot{number, "", {}, {}, {}, &memory};
  std::int64_t length = std::ssize(bytes);
  snapshot.file(stem).add("w",
                          {bytes.data(), {kDLCPU, 0}, 1, {kDLUInt, 8, 1}, &length, nullptr, 0});
  return memory.seal(snapshot);
}

}  // namespace

TEST_CASE("a snapshot outlives its ranks, and the next one leaves it whole") {
  const os::Fd shared = os::make_shared_memory("test");
  for (const unsigned rank : {0U, 1U}) {
    checkpoint::SnapshotMemory memory(os::Fd(::dup(shared.get())), rank, 99 * mebibyte);
    const std::string stem = "of-" + std::to_string(rank);
    CHECK(seal(memory, 2, stem, stem).empty());
    CHECK(seal(memory, 5, stem, std::string(3 * mebibyte, 'x')).empty());
  }
  const checkpoint::Opened opened = checkpoint::open_snapshot(shared, 2);
  CHECK(opened.step == 2);
  CHECK(opened.find("of-0")->at(0).bytes == "of-0");
  CHECK(opened.find("of-1")->at(0).bytes == "of-1");
}

TEST_CASE("state that grows reuses its memory, up to the limit") {
  checkpoint::SnapshotMemory memory(os::make_shared_memory("test"), 0, 24 * mebibyte);
  for (std::uint64_t number = 2; number < 60; ++number) {
    const std::string bytes(mebibyte + number * 50'000, static_cast<char>(number));
    REQUIRE(seal(memory, number, "model", bytes).empty());
    CHECK(checkpoint::open_snapshot(memory.fd(), number).find("model")->at(0).bytes == bytes);
  }
  CHECK(seal(memory, 60, "model", std::string(25 * mebibyte, 'x')).starts_with("two of them"));
}
