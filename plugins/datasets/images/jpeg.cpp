#include <array>
#include <cstdio>
#include <vector>

#include "images/codecs.hpp"

// libjpeg's headers need <cstdio> first.
#include <jpeglib.h>

// The numbers of the messages depend on the version that jpeglib.h defines.
#include <jerror.h>

namespace datasets {
namespace {

class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = fail;
    errors_.emit_message = judge_warning;
    trap_.guard([&] { jpeg_create_decompress(&jpeg_); });
    progress_.progress_monitor = limit_scans;
    jpeg_.progress = &progress_;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  void decode(std::string_view file, Canvas& canvas) {
    trap_.guard([&] {
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, UINT16_MAX);
      jpeg_read_header(&jpeg_, TRUE);
      has_one_scan_ = jpeg_has_multiple_scans(&jpeg_) == FALSE;
    });
    if (!canvas.begin(jpeg_.image_height, jpeg_.image_width, exif())) {
      return;
    }
    const PixelFormat& format = canvas.format();
    const bool is_cmyk = jpeg_.num_components == 4;
    jpeg_.out_color_space = format.channels == 4 ? JCS_EXT_RGBA : JCS_RGB;
    if (is_cmyk || (format.channels == 1 && jpeg_.num_components == 1)) {
      jpeg_.out_color_space = is_cmyk ? JCS_CMYK : JCS_GRAYSCALE;
    }
    // A truncated file is decoded to its end, so that it fails whichever part is needed.
    const bool is_whole = file.ends_with("\xFF\xD9");
    trap_.guard([&] { read_rows(canvas, is_whole ? canvas.rows().end() : jpeg_.image_height); });
  }

 private:
  static JpegDecoder& owner_of(j_common_ptr jpeg) {
    return *static_cast<JpegDecoder*>(jpeg->client_data);
  }

  [[noreturn]] static void fail(j_common_ptr jpeg) {
    std::array<char, JMSG_LENGTH_MAX> text{};
    jpeg->err->format_message(jpeg, text.data());
    owner_of(jpeg).trap_.spring(text.data());
  }

  // After these warnings, libjpeg would go on with grey or scrambled pixels. With one scan, a
  // missing end marker is harmless, and missing pixels have a warning of their own.
  static void judge_warning(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    if (level < 0 &&
        (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC ||
         (code == JWRN_JPEG_EOF && !owner_of(jpeg).has_one_scan_))) {
      fail(jpeg);
    }
  }

  static void limit_scans(j_common_ptr jpeg) {
    constexpr int most_scans = 500;
    if (owner_of(jpeg).jpeg_.input_scan_number > most_scans) {
      owner_of(jpeg).trap_.spring("it has more than 500 scans, which is the limit");
    }
  }

  std::string_view exif() const {
    constexpr std::string_view label("Exif\0\0", 6);
    for (const jpeg_marker_struct* marker = jpeg_.marker_list; marker != nullptr;
         marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(label)) {
        return data.substr(label.size());
      }
    }
    return {};
  }

  void read_rows(const Canvas& canvas, std::size_t end_row) {
    // Colour is interpolated between neighbours, so a crop needs a margin to match a full decode.
    constexpr std::size_t margin = 4;
    const Span columns = canvas.columns();
    auto left = static_cast<JDIMENSION>(columns.first - std::min(columns.first, margin));
    auto width = static_cast<JDIMENSION>(
        std::min<std::size_t>(columns.end() + margin, jpeg_.image_width) - left);
    jpeg_start_decompress(&jpeg_);
    // An image with several scans is fully decoded by now, so skipping would save little.
    if (has_one_scan_) {
      jpeg_crop_scanline(&jpeg_, &left, &width);
      jpeg_skip_scanlines(&jpeg_, static_cast<JDIMENSION>(canvas.rows().first));
    } else {
      left = 0;
    }
    const auto channels = static_cast<std::size_t>(jpeg_.output_components);
    row_.resize(jpeg_.image_width * channels);
    for (JSAMPROW row = row_.data(); jpeg_.output_scanline < end_row;) {
      const std::size_t number = jpeg_.output_scanline;
      jpeg_read_scanlines(&jpeg_, &row, 1);
      if (number >= canvas.rows().first && number < canvas.rows().end()) {
        put_row(canvas, number,
                {row + (columns.first - left) * channels, columns.count * channels});
      }
    }
  }

  void put_row(const Canvas& canvas, std::size_t number, std::span<std::uint8_t> pixels) {
    // CMYK values are stored inverted, following Photoshop's convention.
    for (std::size_t at = 0; jpeg_.out_color_space == JCS_CMYK && at < pixels.size(); at += 4) {
      for (std::uint8_t& ink : pixels.subspan(at, 3)) {
        ink = static_cast<std::uint8_t>((ink * pixels[at + 3] + 127) / 255);
      }
      pixels[at + 3] = UINT8_MAX;
    }
    const std::uint8_t* samples = pixels.data();
    if (canvas.format().is_wide) {
      wide_row_.resize(pixels.size());
      std::ranges::transform(pixels, wide_row_.begin(), [](std::uint8_t value) {
        return static_cast<std::uint16_t>(value * 257);
      });
      samples = reinterpret_cast<const std::uint8_t*>(wide_row_.data());
    }
    canvas.put_row(number, samples, static_cast<std::size_t>(jpeg_.output_components));
  }

  CodecTrap trap_;
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  jpeg_decompress_struct jpeg_{};
  bool has_one_scan_ = false;
  std::vector<std::uint8_t> row_;
  std::vector<std::uint16_t> wide_row_;
};

}  // namespace

void require_image_codecs() {}

void decode_jpeg(std::string_view file, Canvas& canvas) { JpegDecoder().decode(file, canvas); }

}  // namespace datasets
