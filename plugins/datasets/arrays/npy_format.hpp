// NumPy's .npy: a magic string, a version, a length, a Python dict as text, and the elements.
#pragma once

#include "arrays/array.hpp"

namespace datasets {

inline bool is_npy(std::string_view file) { return file.starts_with("\x93NUMPY"); }

Array parse_npy(std::string_view file);

// This function is a StatedSize. It returns nothing for a file of another format.
std::optional<std::uint64_t> stated_npy_size(std::string_view start);

}  // namespace datasets
