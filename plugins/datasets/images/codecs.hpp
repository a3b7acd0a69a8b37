// The build takes jpeg.cpp and png.cpp, or no_codecs.cpp if it lacks their libraries.
#pragma once

#include <csetjmp>
#include <string>

#include "common/bytes.hpp"
#include "images/canvas.hpp"

namespace datasets {

// Throws if this build has no image codecs.
void require_image_codecs();

void decode_jpeg(std::string_view file, Canvas& canvas);
void decode_png(std::string_view file, Canvas& canvas);

// libjpeg and libpng both report errors by longjmp. This struct turns them into exceptions.
struct CodecTrap {
  std::jmp_buf place{};
  std::string message;

  // Nothing in `calls` may need a destructor while the library runs.
  template <class Calls>
  [[gnu::noinline]] void guard(Calls calls) {
    if (setjmp(place) != 0) {
      refuse("is a damaged image: {}; replace or remove it", message);
    }
    calls();
  }

  [[noreturn]] void spring(const char* text) {
    message = text;
    std::longjmp(place, 1);
  }
};

}  // namespace datasets
