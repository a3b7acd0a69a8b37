#include "common/bytes.hpp"

#include <array>

namespace datasets {

std::string guess_kind(std::string_view file, std::string_view otherwise) {
  constexpr std::array<std::array<std::string_view, 2>, 14> kinds{{
      {"\x93NUMPY", "a NumPy file"},
      {"PK\x03\x04", "a zip archive, or a workbook"},
      {"\xD0\xCF\x11\xE0", "a workbook"},
      {"PAR1", "a Parquet file"},
      {"\x89HDF", "an HDF5 file"},
      {"\x80\x04\x95", "a pickle"},
      {"\x1F\x8B", "gzipped twice"},
      {"\xFD\x37zXZ", "compressed with xz"},
      {"\x28\xB5\x2F\xFD", "compressed with zstd"},
      {"GIF8", "a GIF image"},
      {"RIFF", "a WebP image, or a WAV file"},
      {"<!", "a web page, as a failed download leaves"},
      {"<html", "a web page, as a failed download leaves"},
      {"version https://git-lfs", "a Git LFS pointer"},
  }};
  for (const auto& [start, kind] : kinds) {
    if (file.starts_with(start)) {
      return fmt::format("it seems to be {}", kind);
    }
  }
  return std::string(otherwise);
}

}  // namespace datasets
