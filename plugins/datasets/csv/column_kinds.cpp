#include "csv/column_kinds.hpp"

#include <cctype>
#include <set>

#include "common/bytes.hpp"
#include "common/words.hpp"
#include "tables/numbers.hpp"

namespace datasets {
namespace {

constexpr std::size_t most_categories = 1000;
constexpr std::size_t most_stated_categories = 100'000;
constexpr std::size_t most_numbers_among_text = 16;

enum class Kind { numbers, categories, ids, unclear };

bool is_text(std::string_view cell) {
  return !parse_number(cell, '.') && !parse_number(cell, ',') && !is_missing(cell);
}

// Dates, times and amounts with a unit, such as "12 kg", have a digit before their first letter.
bool starts_like_a_number(std::string_view cell) {
  const auto* first = std::ranges::find_if(
      cell, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter >= 0x80; });
  return first != cell.end() && std::isdigit(static_cast<unsigned char>(*first)) != 0;
}

// Counts cells, and keeps their distinct values until there are more than `limit`.
struct CellCount {
  std::size_t limit;
  std::uint64_t cells = 0;
  std::set<std::string, std::less<>> values{};

  void add(std::string_view cell) {
    ++cells;
    if (values.size() <= limit && !values.contains(cell)) {
      values.emplace(cell);
    }
  }
  bool mostly_differ() const { return values.size() > limit || 2 * values.size() > cells; }
  bool look_like_ids() const { return values.size() >= 10 && mostly_differ(); }
};

class ColumnProfile {
 public:
  ColumnProfile(std::string_view name, bool is_stated)
      : is_stated_(is_stated),
        may_be_ids_(is_name_of_ids(name)),
        texts_{is_stated ? most_stated_categories : most_categories},
        numbers_{may_be_ids_ ? most_categories : most_numbers_among_text} {}

  void add(std::string_view cell, std::uint64_t row) {
    if (is_missing(cell)) {
      return;
    }
    if (!is_stated_ && !is_text(cell)) {
      numbers_.add(cell);
      return;
    }
    if (texts_.cells == 0) {
      first_text_ = cell;
      first_text_row_ = row;
    }
    texts_.add(cell);
    all_start_like_numbers_ = all_start_like_numbers_ && starts_like_a_number(cell);
  }

  Kind kind() const {
    constexpr std::size_t most_ranges = 32;  // Ranges such as "18-25" are categories.
    const std::uint64_t cells = texts_.cells + numbers_.cells;
    if (texts_.cells == 0) {
      return may_be_ids_ && numbers_.look_like_ids() ? Kind::ids : Kind::numbers;
    }
    if (is_stated_) {
      return Kind::categories;
    }
    if (all_start_like_numbers_ && !may_be_ids_ &&
        (texts_.mostly_differ() || texts_.values.size() > most_ranges)) {
      return Kind::unclear;
    }
    if (texts_.look_like_ids() && 10 * texts_.cells >= cells) {
      return Kind::ids;
    }
    // "0, 1, 2, 3+" are categories, but a rare text among numbers is likely to be a mistake.
    const std::size_t numbers = numbers_.values.size();
    const bool are_few_numbers = numbers <= most_numbers_among_text &&
                                 (numbers <= texts_.values.size() || !numbers_.mostly_differ());
    const bool is_text_common = texts_.cells >= std::max<std::uint64_t>(5, cells / 20);
    return numbers == 0 || (are_few_numbers && is_text_common && !texts_.look_like_ids())
               ? Kind::categories
               : Kind::unclear;
  }

  bool has_text() const { return texts_.cells > 0; }

  std::vector<std::string> categories(std::string_view name) const {
    if (texts_.values.size() > texts_.limit) {
      throw stoker::BadInput(
          fmt::format("has more than {} categories in {}, which is the limit; ignore that column",
                      texts_.limit, in_quotes(name)),
          "categories");
    }
    std::vector<std::string> all;
    std::ranges::merge(texts_.values, numbers_.values, std::back_inserter(all));
    return all;
  }

  std::string first_text(const Table& table, std::size_t column) const {
    return fmt::format("{} in {}", in_quotes(first_text_), table.place(first_text_row_, column));
  }

 private:
  bool is_stated_;
  bool may_be_ids_;
  CellCount texts_;
  CellCount numbers_;
  bool all_start_like_numbers_ = true;
  std::string first_text_;
  std::uint64_t first_text_row_ = 0;
};

std::vector<ColumnProfile> profiles_of(const Table& table, const std::vector<std::size_t>& columns,
                                       const CsvRules& rules,
                                       const std::function<void()>& progress) {
  std::set<std::size_t> stated;
  for (const std::string& name : rules.categories) {
    stated.insert(table.require(name, "categories"));
  }
  std::vector<ColumnProfile> profiles;
  profiles.reserve(columns.size());
  for (const std::size_t column : columns) {
    profiles.emplace_back(table.columns()[column], stated.contains(column));
  }
  for (Rows rows = table.rows(); table.next(rows); progress()) {
    for (std::size_t at = 0; at < columns.size(); ++at) {
      profiles[at].add(rows.cells()[columns[at]], rows.number());
    }
  }
  return profiles;
}

void append(std::string& list, std::string_view separator, const std::string& item) {
  list += list.empty() ? "" : separator;
  list += item;
}

}  // namespace

bool is_name_of_ids(std::string_view name) {
  if (!lower_case(name).ends_with("id")) {
    return false;
  }
  const auto before = static_cast<unsigned char>(name.size() > 2 ? name[name.size() - 3] : ' ');
  return std::isalpha(before) == 0 || (std::islower(before) != 0 && name[name.size() - 2] == 'I');
}

bool starts_with_text(const Table& table, const std::vector<std::size_t>& columns) {
  constexpr std::uint64_t most_rows = 10'000;
  for (Rows rows = table.rows(); rows.number() < most_rows && table.next(rows);) {
    if (std::ranges::any_of(columns, [&](std::size_t at) { return is_text(rows.cells()[at]); })) {
      return true;
    }
  }
  return false;
}

SchemaFindings classify_columns(const Table& table, const std::vector<std::size_t>& columns,
                                const CsvRules& rules, const std::function<void()>& progress) {
  const std::vector<ColumnProfile> profiles = profiles_of(table, columns, rules, progress);
  SchemaFindings findings;
  std::string ids;
  std::string unclear;
  std::string examples;
  for (std::size_t at = 0; at < columns.size(); ++at) {
    const std::string& name = table.columns()[columns[at]];
    Kind kind = profiles[at].kind();
    // A column that the user has listed is never left out.
    if (kind == Kind::ids && !rules.features.empty()) {
      kind = profiles[at].has_text() ? Kind::unclear : Kind::numbers;
    }
    if (kind == Kind::ids) {
      append(ids, ", ", in_quotes(name));
    } else if (kind == Kind::unclear) {
      append(unclear, ", ", in_quotes(name));
      append(examples, ", and ", profiles[at].first_text(table, columns[at]));
    } else {
      findings.schema.columns.push_back({name, kind == Kind::categories
                                                   ? profiles[at].categories(name)
                                                   : std::vector<std::string>()});
    }
  }
  if (!ids.empty()) {
    findings.warning = fmt::format(
        "columns that look like names or ids are left out: {}; list them in `ignore`, or in "
        "`categories` to use them",
        ids);
  }
  if (!unclear.empty()) {
    refuse(
        "has {}, which is not a finite number, and doesn't look like a category; fix that, or add "
        "{} to `ignore` or to `categories`{}{}",
        examples, unclear, ids.empty() ? "" : ". Besides, ", findings.warning);
  }
  if (findings.schema.columns.empty()) {
    refuse("has no column for features, since {}", findings.warning);
  }
  return findings;
}

}  // namespace datasets
