#include "images/canvas.hpp"

#include "common/bytes.hpp"
#include "vectorised.hpp"

namespace datasets {
namespace {

VECTORISED void split_colours(const std::uint8_t* __restrict pixels, std::size_t count,
                              std::uint8_t* __restrict red, std::uint8_t* __restrict green,
                              std::uint8_t* __restrict blue) {
  for (std::size_t at = 0; at < count; ++at) {
    red[at] = pixels[3 * at];
    green[at] = pixels[3 * at + 1];
    blue[at] = pixels[3 * at + 2];
  }
}

// Uses the weights of ITU-R 601, as Pillow does.
template <class Sample>
Sample luma_of(const Sample* pixel) {
  return static_cast<Sample>(
      (pixel[0] * 19595ULL + pixel[1] * 38470ULL + pixel[2] * 7471ULL + 0x8000U) >> 16U);
}

}  // namespace

bool Canvas::begin(std::size_t height, std::size_t width, std::string_view exif) {
  constexpr std::size_t most_pixels = 1U << 28U;
  if (height * width > most_pixels) {
    refuse("has {} by {} pixels, and the limit is {} in all; cut it into tiles", width, height,
           most_pixels);
  }
  height_ = height;
  width_ = width;
  turn_ = format_.turns_upright ? orientation_in(exif) : Orientation{};
  const std::size_t row_axis = turn_.swaps_axes ? 2 : 1;
  const std::size_t column_axis = 3 - row_axis;
  stoker::Shape shape(3, static_cast<std::int64_t>(format_.channels));
  shape[row_axis] = static_cast<std::int64_t>(height);
  shape[column_axis] = static_cast<std::int64_t>(width);
  const Room room = allocate_(shape);
  planes_ = room.planes;
  if (planes_ == nullptr) {
    return false;
  }
  const auto stored = [&](std::size_t axis, bool is_mirrored) {
    const std::int64_t first = room.needed.first[axis];
    const std::int64_t count = room.needed.count[axis];
    return Span{static_cast<std::size_t>(is_mirrored ? shape[axis] - first - count : first),
                static_cast<std::size_t>(count)};
  };
  rows_ = stored(row_axis, turn_.mirrors_rows);
  columns_ = stored(column_axis, turn_.mirrors_columns);
  return rows_.count > 0 && columns_.count > 0;
}

template <class Sample>
void Canvas::scatter(std::size_t row, const Sample* pixels, std::size_t channels) const {
  const std::size_t y = turn_.mirrors_rows ? height_ - 1 - row : row;
  for (std::size_t column = columns_.first; column < columns_.end(); ++column, pixels += channels) {
    const std::size_t x = turn_.mirrors_columns ? width_ - 1 - column : column;
    Sample* to =
        reinterpret_cast<Sample*>(planes_) + (turn_.swaps_axes ? x * height_ + y : y * width_ + x);
    for (std::size_t channel = 0; channel < format_.channels; ++channel) {
      to[channel * height_ * width_] =
          format_.channels == 1 && channels >= 3 ? luma_of(pixels) : pixels[channel];
    }
  }
}

void Canvas::put_row(std::size_t row, const std::uint8_t* pixels, std::size_t channels) const {
  if (format_.is_wide) {
    scatter(row, reinterpret_cast<const std::uint16_t*>(pixels), channels);
  } else if (turn_ == Orientation{} && channels == 3 && format_.channels == 3) {
    auto* red = reinterpret_cast<std::uint8_t*>(planes_) + row * width_ + columns_.first;
    split_colours(pixels, columns_.count, red, red + height_ * width_, red + 2 * height_ * width_);
  } else {
    scatter(row, pixels, channels);
  }
}

}  // namespace datasets
