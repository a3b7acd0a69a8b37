#include "tools/report/gallery.hpp"

#include <fcntl.h>

namespace stoker::report {
namespace {

constexpr std::size_t most_images = 16;

std::string base64(std::string_view bytes) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  unsigned bits = 0;
  unsigned held = 0;
  for (const char byte : bytes) {
    bits = bits << 8U | static_cast<unsigned char>(byte);
    for (held += 8; held >= 6;) {
      text += digits[bits >> (held -= 6) & 63U];
    }
  }
  if (held > 0) {
    text += digits[bits << (6 - held) & 63U];
  }
  return text.append((4 - text.size() % 4) % 4, '=');
}

}  // namespace

std::string read_part(const os::Path& folder, const os::Path& name, std::size_t most_bytes) {
  const os::Path path = folder / name.filename();
  std::string bytes;
  if (std::error_code ignored; is_regular_file(std::filesystem::symlink_status(path, ignored))) {
    const os::File file(path, O_RDONLY);
    while (bytes.size() < most_bytes && file.read_more(bytes, most_bytes - bytes.size())) {
    }
  }
  return bytes;
}

void Gallery::note(const Value& record) {
  constexpr std::size_t most_names = 200;
  ++logged_;
  if (series_.size() == most_names && !series_.contains(record["name"].text())) {
    return;
  }
  Series& series = series_[record["name"].text()];
  if (series.seen > 0 && (series.seen - 1) % series.stride == 0) {
    series.kept.push_back(series.latest);
  }
  ++series.seen;
  series.latest = {record["step"].count(), record["file"].text()};
  if (series.kept.size() == most_images) {
    std::erase_if(series.kept,
                  [place = 0](const Image& /*image*/) mutable { return place++ % 2 == 1; });
    series.stride *= 2;
  }
}

Value Gallery::to_value(const os::Path& folder, std::size_t most_bytes) const {
  Value shown = Value::list();
  for (std::size_t turn = 0; turn < most_images; ++turn) {
    for (const auto& [name, series] : series_) {
      if (turn > series.kept.size()) {
        continue;
      }
      const Image& image = turn == 0 ? series.latest : series.kept[turn - 1];
      const std::string png = base64(read_part(folder / "artifacts", image.file, most_bytes));
      if (const std::size_t bytes = png.size() + name.size(); !png.empty() && bytes <= most_bytes) {
        most_bytes -= bytes;
        shown.push(Value::table({{"name", name}, {"step", image.step}, {"png", png}}));
      }
    }
  }
  return Value::table({{"shown", shown}, {"logged", logged_}});
}

}  // namespace stoker::report
