#pragma once

#include <compare>
#include <cstdint>

namespace stoker::ipc {

// This is the sample index while a dataset works on a whole batch.
inline constexpr std::uint64_t no_sample = UINT64_MAX;

// Identifies one read of a sample. The pass seeds its random numbers, and so may decide a failure.
struct SampleId {
  std::uint64_t set = 0;
  std::uint64_t index = 0;
  std::uint64_t pass = 0;

  auto operator<=>(const SampleId&) const = default;
};

}  // namespace stoker::ipc
