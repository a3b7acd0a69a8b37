#include "supervisor/script/screen.hpp"

#include <algorithm>
#include <utility>

#include "foundation/base/text.hpp"

namespace stoker::supervisor {

void Screen::add(std::string_view output, double now) {
  constexpr std::size_t longest_escape = 32;
  take_time_ = std::exchange(has_changed_, true) ? take_time_ : now;
  for (const char letter : output) {
    if (escape_.empty() && letter != '\x1b') {
      put(letter, now);
      continue;
    }
    escape_ += letter;
    if (escape_.size() > 2 && letter >= '@') {
      obey(std::exchange(escape_, ""), now);
    } else if ((escape_.size() == 2 && letter != '[') || escape_.size() > longest_escape) {
      lines_[row_] += std::exchange(escape_, "");
    }
  }
}

void Screen::put(char letter, double now) {
  std::string& line = lines_[row_];
  if (letter == '\n') {
    lines_.resize(std::max(lines_.size(), ++row_ + 1));
    replaces_line_ = true;
  } else if (letter == '\r') {
    replaces_line_ = is_redrawn_ = true;
  } else if (letter == '\b') {
    obey("\x1b[D", now);
  } else {
    if (std::exchange(replaces_line_, false)) {
      line.clear();
    }
    line += letter;
  }
}

void Screen::obey(std::string_view sequence, double now) {
  constexpr std::size_t tallest = 200;
  const char command = sequence.back();
  const std::size_t count = parse_count(sequence.substr(2, sequence.size() - 3)).value_or(1);
  std::string& line = lines_[row_];
  if (command == 'A' || command == 'F') {
    reach_ = std::min(std::max(reach_, lines_.size() - 1 - row_ + count), tallest);
    reach_time_ = now;
    row_ -= std::min(row_, count);
    replaces_line_ = is_redrawn_ = true;
  } else if (command == 'D') {
    line.resize(line.size() - std::min(line.size(), count));
    is_redrawn_ = true;
  } else if (command == 'G') {
    replaces_line_ = is_redrawn_ = true;
  } else if (command == 'K' && (replaces_line_ || count == 2)) {
    line.clear();
  }
}

std::string Screen::take(double now) {
  constexpr double settled_seconds = 5;
  constexpr double unfinished_seconds = 1;
  constexpr double redrawn_seconds = 30;
  constexpr std::size_t longest_line = 65536;
  reach_ = now - reach_time_ > settled_seconds ? 0 : reach_;
  const std::size_t settled =
      std::min(row_, lines_.size() - 1 - std::min(reach_, lines_.size() - 1));
  std::string text;
  for (std::size_t row = 0; row < settled; ++row) {
    text.append(lines_[row]).append("\n");
  }
  lines_.erase(lines_.begin(), lines_.begin() + static_cast<std::ptrdiff_t>(settled));
  row_ -= settled;
  if (lines_.size() == 1 && lines_.front().empty()) {
    is_redrawn_ = has_changed_ = false;
  }
  const bool is_plain = !is_redrawn_ && lines_.size() == 1;
  if (lines_.front().size() > longest_line || (is_plain && now - take_time_ > unfinished_seconds)) {
    text += std::exchange(lines_.front(), "");
  } else if (has_changed_ && now - take_time_ > redrawn_seconds) {
    text += rest();
    has_changed_ = false;
  }
  return text;
}

std::string Screen::rest() const {
  const std::string text = join(lines_, "\n");
  return is_redrawn_ && !text.empty() && !text.ends_with('\n') ? text + "\n" : text;
}

}  // namespace stoker::supervisor
