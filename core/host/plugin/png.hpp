#pragma once

#include <cstdint>
#include <string>

namespace stoker::plugin {

// Encodes rows of pixels with 1 (grey), 3 (RGB) or 4 (RGBA) channels. Throws on any other shape.
std::string encode_png(const std::uint8_t* pixels, std::uint32_t height, std::uint32_t width,
                       std::uint32_t channels);

}  // namespace stoker::plugin
