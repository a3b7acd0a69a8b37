// Treats a field as a stack of planes. Its last two axes are height and width, as in torchvision.
#pragma once

#include <stoker/plugin.hpp>

namespace transforms {

struct Size {
  std::int64_t height;
  std::int64_t width;

  static Size of(stoker::ShapeView shape) { return {shape[shape.size() - 2], shape.back()}; }
};

struct Window {
  std::int64_t top;
  std::int64_t left;
  Size size;
};

inline std::string text_of(const stoker::Field& field) {
  return "the field " + field.name + " is " + stoker::dtype_text(field.dtype) + " " +
         stoker::shape_text(field.shape);
}

inline void require_picture(const stoker::Field& field) {
  constexpr std::int64_t most_channels = 4;
  const stoker::Shape& shape = field.shape;
  if (shape.size() < 2 || field.opaque) {
    throw stoker::BadInput("it needs an image, but " + text_of(field) +
                           "; name another in `fields`");
  }
  const auto is_few = [&](std::int64_t extent) {
    return extent != stoker::varying && extent <= most_channels;
  };
  if (shape.size() > 2 && is_few(shape.back()) && !is_few(shape[shape.size() - 3])) {
    throw stoker::BadInput("it needs channels first, but " + text_of(field) +
                           R"(; put { plugin = "transpose", axes = [2, 0, 1] } before it)");
  }
}

inline stoker::Shape with_size(stoker::ShapeView shape, Size size) {
  stoker::Shape changed(shape.begin(), shape.end() - 2);
  changed.insert(changed.end(), {size.height, size.width});
  return changed;
}

inline stoker::Option size_option(const char* help) {
  return stoker::Option::integer("size", help).list().required().at_least(1).at_most(1e9);
}

inline stoker::Shape size_in(const stoker::Options& options) {
  auto size = options.get<stoker::Shape>("size");
  if (size.empty() || size.size() > 2) {
    throw stoker::BadInput("give one number, or [height, width]", "size");
  }
  return size;
}

}  // namespace transforms
