#include "tools/report/gallery.hpp"

#include <fcntl.h>

#include <algorithm>

namespace stoker::report {
namespace {

constexpr std::size_t most_shots = 16;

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
  if (rolls_.size() == most_names && !rolls_.contains(record["name"].text())) {
    return;
  }
  Roll& roll = rolls_[record["name"].text()];
  if (roll.seen > 0 && (roll.seen - 1) % roll.stride == 0) {
    roll.kept.push_back(roll.latest);
  }
  ++roll.seen;
  roll.latest = {record["step"].count(), record["file"].text()};
  if (roll.kept.size() == most_shots) {
    std::erase_if(roll.kept,
                  [place = 0](const Shot& /*shot*/) mutable { return place++ % 2 == 1; });
    roll.stride *= 2;
  }
}

Value Gallery::to_value(const os::Path& folder, std::size_t most_bytes) const {
  Value shown = Value::list();
  for (std::size_t turn = 0; turn < most_shots; ++turn) {
    for (const auto& [name, roll] : rolls_) {
      if (turn > roll.kept.size()) {
        continue;
      }
      const Shot& shot = turn == 0 ? roll.latest : roll.kept[turn - 1];
      const std::string png = base64(read_part(folder / "artifacts", shot.file, most_bytes));
      if (const std::size_t bytes = png.size() + name.size(); !png.empty() && bytes <= most_bytes) {
        most_bytes -= bytes;
        shown.push(Value::table({{"name", name}, {"step", shot.step}, {"png", png}}));
      }
    }
  }
  return Value::table({{"shown", shown}, {"logged", logged_}});
}

}  // namespace stoker::report
