#include <png.h>

#include <vector>

#include "images/codecs.hpp"

namespace datasets {
namespace {

class PngDecoder {
 public:
  explicit PngDecoder(std::string_view file)
      : rest_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail,
                                    [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  void decode(Canvas& canvas) {
    if (info_ == nullptr) {
      throw std::bad_alloc();
    }
    png_set_read_fn(png_, this, take_bytes);
    trap_.guard([&] { png_read_info(png_, info_); });
    png_bytep exif = nullptr;
    png_uint_32 exif_bytes = 0;
    png_get_eXIf_1(png_, info_, &exif_bytes, &exif);
    if (canvas.begin(png_get_image_height(png_, info_), png_get_image_width(png_, info_),
                     {reinterpret_cast<const char*>(exif), exif_bytes})) {
      trap_.guard([&] { read_rows(canvas); });
    }
  }

 private:
  [[noreturn]] static void fail(png_structp png, png_const_charp text) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->trap_.spring(text);
  }

  static void take_bytes(png_structp png, png_bytep to, std::size_t bytes) {
    std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (rest.copy(reinterpret_cast<char*>(to), bytes) < bytes) {
      fail(png, "it is cut short");
    }
    rest.remove_prefix(bytes);
  }

  void convert_to(const PixelFormat& format) {
    if (format.is_mask) {
      if (png_get_channels(png_, info_) != 1 || png_get_bit_depth(png_, info_) > 8) {
        fail(png_, "a mask must be grey or have a palette, with at most 8 bits");
      }
      png_set_packing(png_);
      return;
    }
    png_set_expand(png_);
    if (format.is_wide) {
      png_set_expand_16(png_);
      png_set_swap(png_);
    } else {
      png_set_strip_16(png_);
    }
    if (format.channels > 1) {
      png_set_gray_to_rgb(png_);
    }
    if (format.channels == 4) {
      png_set_add_alpha(png_, UINT16_MAX, PNG_FILLER_AFTER);
    } else {
      png_set_strip_alpha(png_);
    }
  }

  // Reads all rows, even for a crop, since the checksum is at the end.
  void read_rows(const Canvas& canvas) {
    convert_to(canvas.format());
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    const std::size_t height = png_get_image_height(png_, info_);
    const std::size_t row_bytes = png_get_rowbytes(png_, info_);
    const std::size_t channels = png_get_channels(png_, info_);
    const std::size_t left_bytes =
        canvas.columns().first * channels * (canvas.format().is_wide ? 2 : 1);
    rows_.resize(row_bytes * (passes > 1 ? height : 1));
    for (int pass = 1; pass <= passes; ++pass) {
      for (std::size_t number = 0; number < height; ++number) {
        std::uint8_t* row = rows_.data() + (passes > 1 ? number * row_bytes : 0);
        png_read_row(png_, row, nullptr);
        if (pass == passes && number >= canvas.rows().first && number < canvas.rows().end()) {
          canvas.put_row(number, row + left_bytes, channels);
        }
      }
    }
  }

  CodecTrap trap_;
  std::string_view rest_;
  png_structp png_;
  png_infop info_;
  std::vector<std::uint8_t> rows_;
};

}  // namespace

void decode_png(std::string_view file, Canvas& canvas) { PngDecoder(file).decode(canvas); }

}  // namespace datasets
