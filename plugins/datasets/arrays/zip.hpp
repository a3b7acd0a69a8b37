// Reads the directory of a zip archive, such as an .npz file. Mapping a member needs its offset,
// which zip libraries hide.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace datasets {

struct ZipMember {
  std::string name;
  std::string_view stored;
  bool is_deflated;
  std::uint64_t bytes;  // once inflated
  std::uint32_t checksum;
};

inline bool is_zip(std::string_view file) {
  return file.starts_with("PK\x03\x04") || file.starts_with("PK\x05\x06");
}

std::vector<ZipMember> parse_zip(std::string_view file);

}  // namespace datasets
