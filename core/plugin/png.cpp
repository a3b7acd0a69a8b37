#include "plugin/png.hpp"

#include <fmt/core.h>
#include <libdeflate.h>

#include <memory>

#include "base/failure.hpp"

namespace stoker::plugin {
namespace {

std::string big_endian(std::size_t number) {
  return {static_cast<char>(number >> 24U), static_cast<char>(number >> 16U),
          static_cast<char>(number >> 8U), static_cast<char>(number)};
}

std::string chunk(const char* type, const std::string& contents) {
  const std::string checked = type + contents;
  return big_endian(contents.size()) + checked +
         big_endian(::libdeflate_crc32(0, checked.data(), checked.size()));
}

}  // namespace

std::string encode_png(const std::uint8_t* pixels, std::uint32_t height, std::uint32_t width,
                       std::uint32_t channels) {
  constexpr std::uint64_t most_pixels = 1U << 28U;
  if (height == 0 || width == 0 || std::uint64_t{height} * width > most_pixels ||
      (channels != 1 && channels != 3 && channels != 4)) {
    throw failed(
        fmt::format("an image is height by width by 1, 3 or 4 channels, with 1 to 2^28 pixels; not "
                    "{} by {} by {}",
                    height, width, channels));
  }
  const std::size_t row_bytes = std::size_t{width} * channels;
  std::string rows;
  for (std::size_t row = 0; row < height; ++row) {
    rows += '\0';  // no filter
    rows.append(reinterpret_cast<const char*>(pixels) + row * row_bytes, row_bytes);
  }
  // The fastest level, since a step is waiting.
  const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> compressor(
      ::libdeflate_alloc_compressor(1), ::libdeflate_free_compressor);
  std::string packed(::libdeflate_zlib_compress_bound(compressor.get(), rows.size()), '\0');
  packed.resize(::libdeflate_zlib_compress(compressor.get(), rows.data(), rows.size(),
                                           packed.data(), packed.size()));
  const auto colour_type = static_cast<char>((channels > 1 ? 2 : 0) + (channels == 4 ? 4 : 0));
  return "\x89PNG\r\n\x1a\n" +
         chunk("IHDR",
               big_endian(width) + big_endian(height) + std::string{8, colour_type, 0, 0, 0}) +
         chunk("IDAT", packed) + chunk("IEND", "");
}

}  // namespace stoker::plugin
