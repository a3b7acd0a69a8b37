// Takes a decoder's rows of interleaved channels, and writes them upright, one plane per channel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <stoker/cpp/field.hpp>

#include "images/exif.hpp"

namespace datasets {

struct PixelFormat {
  std::size_t channels = 3;  // grey, RGB or RGBA
  bool is_wide = false;      // 16 bits instead of 8
  bool turns_upright = true;
  bool is_mask = false;  // one channel, with a PNG's stored values unchanged
};

struct Span {
  std::size_t first = 0;
  std::size_t count = 0;

  std::size_t end() const { return first + count; }
};

class Canvas {
 public:
  struct Room {
    std::byte* planes;  // null if only the shape is wanted
    stoker::Box needed;
  };
  using Allocate = std::function<Room(const stoker::Shape& shape)>;

  Canvas(PixelFormat format, Allocate allocate) : format_(format), allocate_(std::move(allocate)) {}

  const PixelFormat& format() const { return format_; }

  // All coordinates from here on refer to the stored image. Returns false if no pixel is needed.
  bool begin(std::size_t height, std::size_t width, std::string_view exif);
  Span rows() const { return rows_; }
  Span columns() const { return columns_; }

  // `pixels` covers columns(), at the format's bit depth, with at least the format's channels.
  void put_row(std::size_t row, const std::uint8_t* pixels, std::size_t channels) const;

 private:
  template <class Sample>
  void scatter(std::size_t row, const Sample* pixels, std::size_t channels) const;

  PixelFormat format_;
  Allocate allocate_;
  Orientation turn_;
  std::size_t height_ = 0;
  std::size_t width_ = 0;
  std::byte* planes_ = nullptr;
  Span rows_;
  Span columns_;
};

}  // namespace datasets
