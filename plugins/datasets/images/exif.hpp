#pragma once

#include <string_view>

namespace datasets {

// To turn stored pixels upright, first mirror them, and then swap their axes.
struct Orientation {
  bool mirrors_rows = false;  // the last row comes first
  bool mirrors_columns = false;
  bool swaps_axes = false;

  bool operator==(const Orientation&) const = default;
};

// `exif` must start at its TIFF header. As in image viewers, damaged data means no rotation.
Orientation orientation_in(std::string_view exif);

}  // namespace datasets
