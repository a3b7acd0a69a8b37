#include "images/image.hpp"

#include "images/codecs.hpp"

namespace datasets {

bool is_image(std::string_view file) {
  return file.starts_with("\xFF\xD8\xFF") || file.starts_with("\x89PNG");
}

void check_image_bytes(std::uint64_t bytes) {
  constexpr std::uint64_t most_bytes = 1U << 30U;
  if (bytes > most_bytes) {
    refuse("has {} bytes, and the limit for an image is 1 GiB; cut it into tiles", bytes);
  }
}

void decode_image(std::string_view file, Canvas& canvas) {
  if (!is_image(file)) {
    refuse("is no JPEG or PNG image: {}; convert or remove it",
           guess_kind(file, "it doesn't start like one"));
  }
  if (file.starts_with("\x89PNG")) {
    decode_png(file, canvas);
  } else {
    decode_jpeg(file, canvas);
  }
}

stoker::OptionList ImageReader::options() {
  using stoker::Option;
  return {Option::text("colour", "The colour mode that every image is converted to.")
              .words({"rgb", "grey", "gray", "rgba"})
              .defaults_to("rgb"),
          Option::text("pixels",
                       "The dtype of the decoded pixels. Pixel values are scaled to the dtype's "
                       "whole range.")
              .words({"uint8", "uint16"})
              .defaults_to("uint8"),
          Option::boolean("upright", "Whether to apply the orientation in each image's EXIF data.")
              .defaults_to("true")};
}

ImageReader::ImageReader(const stoker::Options& options, bool is_mask) {
  require_image_codecs();
  const auto colour = options.get<std::string>("colour");
  format_ = {colour.starts_with("rgb") && !is_mask ? colour.size() : 1,
             options.get<std::string>("pixels") == "uint16" && !is_mask,
             options.get<bool>("upright"), is_mask};
}

stoker::Field ImageReader::field(const std::string& name, const std::string& source) const {
  return {name,
          format_.is_wide ? stoker::u16 : stoker::u8,
          {static_cast<std::int64_t>(format_.channels), stoker::varying, stoker::varying},
          0,
          source};
}

stoker::Shape ImageReader::measure(std::string_view file) const {
  stoker::Shape measured;
  Canvas canvas(format_, [&](const stoker::Shape& shape) {
    measured = shape;
    return Canvas::Room{};
  });
  decode_image(file, canvas);
  return measured;
}

void ImageReader::read(std::string_view file, stoker::Sample out, std::size_t field) const {
  Canvas canvas(format_, [&](const stoker::Shape& shape) {
    return Canvas::Room{out.field_bytes(field, shape).data(), out.needed(field, shape)};
  });
  decode_image(file, canvas);
}

}  // namespace datasets
