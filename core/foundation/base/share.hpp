#pragma once

#include <cstdint>

namespace stoker {

struct Share {
  std::uint64_t first = 0;
  std::uint64_t count = 0;

  constexpr bool holds(std::uint64_t place) const {
    return place >= first && place - first < count;
  }
};

// Splits `total` into consecutive parts. The first total % parts of them have one extra item.
constexpr Share share_of(std::uint64_t total, std::uint64_t part, std::uint64_t parts) {
  const std::uint64_t larger = total % parts;
  return {total / parts * part + (part < larger ? part : larger),
          total / parts + (part < larger ? 1 : 0)};
}

}  // namespace stoker
