#pragma once

#include <array>
#include <cstdint>

namespace stoker::data {

// A permutation of [0, count) that is computed, not stored: any position costs the same few
// nanoseconds, for any count. It is a Feistel network over the next power of two, applied again
// until the result is in range. Stored runs depend on its exact output.
class Shuffle {
 public:
  Shuffle(std::uint64_t key, std::uint64_t count);

  std::uint64_t operator()(std::uint64_t position) const;
  std::uint64_t position_of(std::uint64_t value) const;

 private:
  std::uint64_t count_;
  unsigned low_bits_;
  unsigned high_bits_;
  std::array<std::uint64_t, 6> round_keys_{};
};

}  // namespace stoker::data
