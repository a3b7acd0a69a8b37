// Maps floats to integers of the same order and back, on a GPU or the host. NCCL's minimum and
// maximum of floats drop a NaN, so they run on these integer keys, among which a NaN wins.
#pragma once

#include <stoker/abi/anywhere.h>

#include <cstdint>

namespace stoker::device {

struct SortKeys {
  void* data;  // float32 or float64, changed in place
  std::uint64_t count;
  std::uint32_t bits;
  bool nan_is_least;
  bool restores;  // from keys to floats

  STOKER_ANYWHERE void operator()(std::uint64_t at) const {
    if (bits == 32) {
      convert(static_cast<std::uint32_t*>(data)[at], std::uint32_t{0xFF} << 23U);
    } else {
      convert(static_cast<std::uint64_t*>(data)[at], std::uint64_t{0x7FF} << 52U);
    }
  }

  template <class Word>
  STOKER_ANYWHERE void convert(Word& word, Word infinity) const {
    const Word magnitude = ~Word{0} >> 1U;
    if (!restores && (word & magnitude) > infinity) {
      word = nan_is_least ? ~Word{0} : magnitude;
    }
    // Negative floats decrease as their bit patterns increase, so their bits are flipped.
    word ^= word > magnitude ? magnitude : 0;
  }
};

}  // namespace stoker::device
