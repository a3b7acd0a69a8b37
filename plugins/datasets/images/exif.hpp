#pragma once

#include <string_view>

namespace datasets {

// How stored pixels are turned to be upright: first mirrored, and then their axes swapped.
struct Orientation {
  bool mirrors_rows = false;  // the last comes first
  bool mirrors_columns = false;
  bool swaps_axes = false;

  bool operator==(const Orientation&) const = default;
};

// From EXIF data that starts at its TIFF header. As in viewers, damaged data turns nothing.
Orientation orientation_in(std::string_view exif);

}  // namespace datasets
