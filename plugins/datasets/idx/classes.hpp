#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "array.hpp"

namespace idx {

// The number of classes: `stated`, or else one more than the highest label. Throws, naming the
// sample, if a label is out of range.
std::int64_t count_classes(const Array& labels, const std::string& path,
                           std::optional<std::int64_t> stated);

}  // namespace idx
