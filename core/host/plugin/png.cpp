#include "host/plugin/png.hpp"

#include <fmt/core.h>
#include <png.h>

#include "foundation/base/failure.hpp"

namespace stoker::plugin {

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
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = width;
  image.height = height;
  image.format = channels == 1 ? PNG_FORMAT_GRAY : channels == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_RGBA;
  // Compress quickly, since a training step is waiting.
  image.flags = PNG_IMAGE_FLAG_FAST;
  png_alloc_size_t bytes = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string png(bytes, '\0');
  if (::png_image_write_to_memory(&image, png.data(), &bytes, 0, pixels, 0, nullptr) == 0) {
    throw failed(fmt::format("cannot encode the image: {}", image.message));
  }
  png.resize(bytes);
  return png;
}

}  // namespace stoker::plugin
