// safetensors: a length, JSON that says where each tensor lies, and their elements.
#pragma once

#include <vector>

#include "arrays/array.hpp"

namespace datasets {

struct TensorEntry {
  std::string name;
  std::string dtype;
  stoker::Shape shape;
  std::string_view elements;

  // The dtype is checked only here, so that one unsupported tensor doesn't block the whole file.
  Array array() const;
};

inline bool is_safetensors(std::string_view file) {
  return file.size() > 8 && file[8] == '{' && file[7] == 0;
}

std::vector<TensorEntry> parse_safetensors(std::string_view file);

}  // namespace datasets
