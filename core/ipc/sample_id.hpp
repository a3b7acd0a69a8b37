#pragma once

#include <compare>
#include <cstdint>

namespace stoker::ipc {

// The index while a dataset works on a batch as a whole.
inline constexpr std::uint64_t no_sample = UINT64_MAX;

// One reading of a sample. The pass decides its random stream, and so may decide whether it fails.
struct SampleId {
  std::uint64_t set = 0;
  std::uint64_t index = 0;
  std::uint64_t pass = 0;

  auto operator<=>(const SampleId&) const = default;
};

}  // namespace stoker::ipc
