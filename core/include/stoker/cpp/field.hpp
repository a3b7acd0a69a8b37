// One named part of a sample. abi/run.h explains the members.
#pragma once

#include <stoker/plugin.h>

#include <algorithm>
#include <cstdint>
#include <stoker/cpp/tensor.hpp>
#include <string>
#include <vector>

namespace stoker {

// An axis of this extent makes a field ragged.
inline constexpr std::int64_t varying = STOKER_VARYING;

struct Field {
  std::string name;
  DLDataType dtype;
  Shape shape{};
  std::int64_t classes = 0;
  std::string source{};
  bool opaque = false;
  std::vector<std::string> names{};
  double rate = 0;
  Shape usual_shape{};

  // Declares a field of bytes, of any length, that only the model interprets.
  static Field bytes(std::string name) { return {std::move(name), u8, {varying}, 0, {}, true}; }

  static Field from(const stoker_field& raw) {
    return {raw.name,
            raw.dtype,
            {raw.shape, raw.shape + raw.ndim},
            raw.classes,
            raw.source != nullptr ? raw.source : "",
            raw.layout == STOKER_OPAQUE,
            {raw.names, raw.names + raw.name_count},
            raw.rate};
  }

  stoker_layout layout() const {
    if (opaque) {
      return STOKER_OPAQUE;
    }
    return std::count(shape.begin(), shape.end(), varying) > 0 ? STOKER_RAGGED : STOKER_DENSE;
  }
};

using Fields = std::vector<Field>;

// A part of a sample's field: where it starts on each axis, and its extent there.
struct Box {
  Shape first;
  Shape count;
};

namespace detail {

// Presents a Field as a stoker_field, which is valid until this object or the Field moves.
struct RawField {
  std::vector<const char*> names;
  stoker_field raw{};

  explicit RawField(const Field& field) {
    for (const std::string& name : field.names) {
      names.push_back(name.c_str());
    }
    raw = {sizeof(stoker_field),
           field.name.c_str(),
           field.layout(),
           field.dtype,
           static_cast<std::int32_t>(field.shape.size()),
           field.shape.data(),
           field.classes,
           field.source.empty() ? nullptr : field.source.c_str(),
           names.size(),
           names.data(),
           field.rate,
           field.usual_shape.size() == field.shape.size() ? field.usual_shape.data() : nullptr};
  }
};

}  // namespace detail
}  // namespace stoker
