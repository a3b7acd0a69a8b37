#include "audio/records.hpp"

#include "common/bytes.hpp"
#include "common/json.hpp"
#include "common/words.hpp"

namespace datasets {

Records::Records(std::string_view text, const std::vector<std::string>& path_keys) : text_(text) {
  const std::string_view content = trimmed(text);
  if (content.starts_with('{') || content.starts_with('[')) {
    // SpeechBrain's JSON may be on one line too, but its paths are nested one level deeper.
    const std::string_view line = content.substr(0, content.find('\n'));
    has_lines_ = content.starts_with('{') && is_whole_json(line);
    if (has_lines_ && line.size() == content.size()) {
      has_lines_ = false;
      walk_json(line, {[&](JsonPath path, std::string_view /*text*/) {
                         has_lines_ = has_lines_ || path.size() == 1;
                       },
                       [](JsonPath /*path*/) {}});
    }
    return;
  }
  const Table& table = table_.emplace(text, TableHints{path_keys, "audio"});
  std::vector<std::size_t> timed;
  for (const std::string& column : table.columns()) {
    if (is_among(keys_.emplace_back(lower_case(column)),
                 {"begin", "start_time", "end_time", "start", "stop", "end", "offset", "duration",
                  "length"})) {
      timed.push_back(keys_.size() - 1);
    }
  }
  numbers_.emplace(table, timed, 0);
}

void Records::walk(std::string_view json, std::size_t depth, const std::function<void()>& visit) {
  constexpr std::size_t most_values = 1U << 16U;
  const auto on_value = [&](JsonPath path, std::string_view text) {
    if (path.size() <= depth) {
      refuse(
          "has {} where an entry belongs, after {}; make each entry an object, with a file's path "
          "in it",
          in_quotes(text), place(number_));
    }
    // Lists, such as word timings, are ignored.
    if (path.size() <= depth + 2 && !path.back().empty() && keys_.size() < most_values) {
      keys_.push_back(
          lower_case(path.size() == depth + 1 ? path.back() : path[depth] + "." + path.back()));
      json_values_.emplace_back(trimmed(text));
    }
  };
  const auto on_object_end = [&](JsonPath path) {
    if (path.size() == depth) {
      number_ += depth;
      visit();
      keys_.clear();
      json_values_.clear();
    }
  };
  walk_json(json, {on_value, on_object_end}, has_lines_ ? number_ : 1);
}

void Records::for_each(const std::function<void()>& visit) {
  if (table_) {
    for (Rows rows = table_->rows(); table_->next(rows); row_ = nullptr) {
      row_ = &rows;
      number_ = rows.number();
      visit();
    }
  } else if (has_lines_) {
    for (const std::string_view line : pieces_of(text_, '\n')) {
      ++number_;
      if (!trimmed(line).empty()) {
        walk(line, 0, visit);
      }
    }
  } else {
    walk(text_, 1, visit);
  }
}

std::optional<std::string_view> Records::find(std::string_view key) const {
  const auto at =
      static_cast<std::size_t>(std::ranges::find(keys_, lower_case(key)) - keys_.begin());
  if (at == keys_.size()) {
    return std::nullopt;
  }
  return table_ ? row_->cells()[at] : json_values_[at];
}

std::optional<double> Records::read_number(std::string_view cell, std::uint64_t number,
                                           std::string_view key) {
  return numbers_ ? numbers_->read(cell, number, table_->find(key).value())
                  : parse_number(cell, '.');
}

std::optional<double> Records::amount(std::string_view key) {
  constexpr double most = 1e15;
  const std::string_view cell = find(key).value_or("");
  if (is_missing(cell)) {
    return std::nullopt;
  }
  const std::optional<double> value = read_number(cell, number_, key);
  if (!value || *value < 0 || *value > most) {
    refuse("has {} as the {} in {}; give a number, 0 at least", in_quotes(cell), key,
           place(number_));
  }
  return value;
}

std::string Records::place(std::uint64_t number) const {
  if (table_) {
    return fmt::format("row {}", number);
  }
  return fmt::format("{} {}", has_lines_ ? "line" : "entry", number);
}

}  // namespace datasets
