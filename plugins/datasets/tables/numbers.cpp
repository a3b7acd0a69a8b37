#include "tables/numbers.hpp"

#include <cmath>

#include "common/bytes.hpp"
#include "common/words.hpp"

namespace datasets {
namespace {

using Words = std::initializer_list<std::string_view>;

const Words currencies{"$", "€", "£", "¥", "₹"};

char other_mark(char mark) { return mark == '.' ? ',' : '.'; }
bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool drop_prefix(std::string_view& text, Words words) {
  const auto* found =
      std::ranges::find_if(words, [&](auto word) { return text.starts_with(word); });
  text.remove_prefix(found != words.end() ? found->size() : 0);
  return found != words.end();
}

bool drop_suffix(std::string_view& text, Words words) {
  const auto* found = std::ranges::find_if(words, [&](auto word) { return text.ends_with(word); });
  text.remove_suffix(found != words.end() ? found->size() : 0);
  return found != words.end();
}

// Strips signs, currencies and a per cent sign, and returns whether the number is negative.
bool strip_symbols(std::string_view& text, bool& is_percentage) {
  const Words minuses{"-", "−"};
  const bool is_bracketed = text.starts_with('(') && text.ends_with(')');
  text = is_bracketed ? text.substr(1, text.size() - 2) : text;
  bool is_negative = is_bracketed || drop_prefix(text, minuses);
  if (!is_negative) {
    drop_prefix(text, {"+"});
  }
  const bool is_money = drop_prefix(text, currencies) || drop_suffix(text, currencies);
  is_percentage = !is_money && drop_suffix(text, {"%"});
  drop_suffix(text, {"\u202F"});
  text = trimmed(text);
  return is_negative || (is_money && drop_prefix(text, minuses));
}

// Moves the integer part's digits to `plain`. Returns false if they aren't grouped in thousands.
bool take_whole_part(std::string_view& text, char mark, std::string& plain) {
  const char group_mark = other_mark(mark);
  for (bool is_first = true;; is_first = false) {
    const auto digits =
        static_cast<std::size_t>(std::ranges::find_if_not(text, is_digit) - text.begin());
    plain += text.substr(0, digits);
    text.remove_prefix(digits);
    if (text.empty() || !drop_prefix(text, {{&group_mark, 1}, " ", "\u00A0", "\u202F", "'", "’"})) {
      return is_first || digits == 3;
    }
    // In India, all groups but the last have two digits.
    if (digits > 3 || digits < (is_first ? 1U : 2U) || plain.starts_with('0')) {
      return false;
    }
  }
}

std::optional<double> parse_formatted(std::string_view text, char mark) {
  bool is_percentage = false;
  const bool is_negative = strip_symbols(text, is_percentage);
  std::string plain;
  if (text.empty() || !(is_digit(text.front()) || text.front() == mark) ||
      !take_whole_part(text, mark, plain) ||
      text.find(other_mark(mark)) != std::string_view::npos) {
    return std::nullopt;
  }
  plain += text;
  std::ranges::replace(plain, mark, '.');
  const std::optional<double> number = number_in<double>(plain);
  return number ? std::optional((is_negative ? -*number : *number) / (is_percentage ? 100 : 1))
                : number;
}

}  // namespace

std::optional<double> parse_number(std::string_view cell, char mark) {
  std::optional<double> number = mark == '.' ? number_in<double>(cell) : std::nullopt;
  number = number ? number : parse_formatted(cell, mark);
  if (number) {
    return std::isfinite(*number) ? number : std::nullopt;
  }
  const std::string word = lower_case(cell);
  return is_among(word, {"true", "false"}) ? std::optional(word == "true" ? 1.0 : 0.0)
                                           : std::nullopt;
}

bool has_unit(std::string_view cell) {
  return cell.ends_with('%') || std::ranges::any_of(currencies, [&](std::string_view sign) {
           return cell.find(sign) != std::string_view::npos;
         });
}

bool is_missing(std::string_view cell) {
  constexpr std::size_t longest = 4;
  return cell.size() <= longest &&
         is_among(lower_case(cell), {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?"});
}

bool Numbers::learn_from(std::string_view cell, std::uint64_t row, std::size_t column) {
  const bool takes_point = parse_number(cell, '.').has_value();
  if (takes_point != parse_number(cell, ',').has_value()) {
    mark_ = takes_point ? '.' : ',';
    evidence_ = fmt::format("as {} in {} shows", in_quotes(cell), table_->place(row, column));
  }
  return mark_ != 0;
}

void Numbers::settle_mark(std::string_view cell, std::uint64_t row, std::size_t column) {
  for (Rows rows = table_->rows(); table_->next(rows);) {
    for (const std::size_t each : columns_) {
      if (learn_from(rows.cells()[each], rows.number(), each)) {
        return;
      }
    }
  }
  // Tables with decimal commas don't separate their cells with commas or spaces.
  if (cell.find(',') == std::string_view::npos &&
      (table_->separator() == ',' || table_->separator() == ' ')) {
    mark_ = '.';
    evidence_ = fmt::format("as {} in {} suggests", in_quotes(cell), table_->place(row, column));
    return;
  }
  throw stoker::BadInput(
      fmt::format(R"(has {} in {}, which may be {} or {}; set decimal = "." or ",")",
                  in_quotes(cell), table_->place(row, column), parse_number(cell, '.').value(),
                  parse_number(cell, ',').value()),
      "decimal");
}

std::optional<double> Numbers::read(std::string_view cell, std::uint64_t row, std::size_t column) {
  const auto is_mark = [](char letter) { return letter == '.' || letter == ','; };
  if (mark_ == 0 && std::ranges::any_of(cell, is_mark) && !learn_from(cell, row, column) &&
      parse_number(cell, '.')) {
    settle_mark(cell, row, column);
  }
  const std::optional<double> number = parse_number(cell, mark_ != 0 ? mark_ : '.');
  if (!number && mark_ != 0 && parse_number(cell, other_mark(mark_))) {
    refuse("has {} in {}, but its decimal mark is \"{}\", {}; use one mark throughout",
           in_quotes(cell), table_->place(row, column), mark_, evidence_);
  }
  return number;
}

}  // namespace datasets
