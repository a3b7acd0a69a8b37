#pragma once

#include <compare>
#include <cstdint>

namespace stoker::link {

// One reading of a sample. The pass decides its random stream, and so may decide whether it fails.
struct SampleId {
  std::uint64_t set = 0;
  std::uint64_t index = 0;
  std::uint64_t pass = 0;

  auto operator<=>(const SampleId&) const = default;
};

}  // namespace stoker::link
