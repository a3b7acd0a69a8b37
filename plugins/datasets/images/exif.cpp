#include "images/exif.hpp"

#include "common/bytes.hpp"

namespace datasets {

Orientation orientation_in(std::string_view exif) {
  constexpr std::uint64_t orientation_tag = 0x0112;
  constexpr std::uint64_t long_type = 4;
  constexpr std::size_t entry_bytes = 12;
  const auto number = [&](std::uint64_t at, std::size_t bytes) -> std::uint64_t {
    if (at + bytes > exif.size()) {
      return 0;
    }
    return exif.starts_with("MM") ? big_endian(exif.substr(at, bytes))
                                  : little_endian(exif.substr(at, bytes));
  };
  const std::uint64_t directory = number(4, 4);
  const std::uint64_t entries = number(2, 2) == 42 ? number(directory, 2) : 0;
  for (std::uint64_t at = directory + 2; at < directory + 2 + entries * entry_bytes;
       at += entry_bytes) {
    if (number(at, 2) == orientation_tag) {
      const std::uint64_t code = number(at + 8, number(at + 2, 2) == long_type ? 4 : 2);
      return {code == 3 || code == 4 || code == 6 || code == 7,
              code == 2 || code == 3 || code == 7 || code == 8, code >= 5 && code <= 8};
    }
  }
  return {};
}

}  // namespace datasets
