// Reads JPEG and PNG files as a field of shape [channels, height, width].
#pragma once

#include <stoker/plugin.hpp>

#include "images/canvas.hpp"

namespace datasets {

bool is_image(std::string_view file);

// Throws if a file of this size is beyond the limit.
void check_image_bytes(std::uint64_t bytes);

void decode_image(std::string_view file, Canvas& canvas);

class ImageReader {
 public:
  static stoker::OptionList options();
  // Throws if this build can't decode images.
  explicit ImageReader(const stoker::Options& options, bool is_mask = false);

  stoker::Field field(const std::string& name, const std::string& source) const;
  stoker::Shape measure(std::string_view file) const;
  void read(std::string_view file, stoker::Sample out, std::size_t field) const;

 private:
  PixelFormat format_;
};

}  // namespace datasets
