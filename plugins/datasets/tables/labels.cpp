#include "tables/labels.hpp"

#include <cmath>
#include <map>

#include "common/bytes.hpp"
#include "common/class_names.hpp"
#include "common/words.hpp"
#include "tables/numbers.hpp"

namespace datasets {
namespace {

constexpr double highest_class = 1 << 24;  // a float is exact up to this value

bool is_whole(float value) { return std::trunc(value) == value; }

using LabelCounts = std::map<float, std::uint64_t>;

// Amounts are seldom spread evenly over 0, 1, 2 and so on, as classes usually are.
bool are_balanced(const LabelCounts& counts, std::uint64_t samples) {
  const std::uint64_t fewest =
      std::ranges::min_element(counts, {}, &LabelCounts::value_type::second)->second;
  return samples >= 2 * counts.size() && 4 * fewest * counts.size() >= samples;
}

// Whole numbers may be classes, or amounts such as prices and counts.
std::string kind_of_numbers(const std::vector<float>& values,
                            const std::function<std::string(std::uint64_t)>& describe) {
  constexpr float few_classes = 32;
  constexpr std::size_t most_classes = 256;
  constexpr std::size_t many_values = 1U << 16U;
  if (!std::ranges::all_of(values, is_whole)) {
    return "values";
  }
  LabelCounts counts;
  for (std::size_t at = 0; at < values.size() && counts.size() < many_values; ++at) {
    ++counts[values[at]];
  }
  const std::size_t distinct = counts.size();
  const float lowest = counts.begin()->first;
  const float highest = counts.rbegin()->first;
  const bool starts_low = lowest == 0 || lowest == 1;
  const bool is_unbroken = starts_low && highest - lowest + 1 == static_cast<float>(distinct);
  // Round prices such as 1, 2, 5, 10 and 20 leave most of their range empty.
  const bool is_dense = starts_low && highest < 2 * static_cast<float>(distinct);
  if ((lowest >= 0 && highest < (is_dense || distinct <= 2 ? few_classes : 10)) ||
      (is_unbroken && distinct <= most_classes && are_balanced(counts, values.size()))) {
    return "classes";
  }
  if (distinct == 2) {
    return "names";
  }
  // Classes have several samples each, and their numbers fill most of a range from 0 or 1.
  const std::size_t fewest_per_class = distinct > 2000 ? 8 : 2;
  const bool mostly_differ = distinct > 20 && fewest_per_class * distinct > values.size();
  if (distinct >= many_values || (mostly_differ && (!is_dense || distinct == values.size()))) {
    return "values";
  }
  const auto number_at = [&](std::uint64_t index) {
    return static_cast<std::int64_t>(values[index]);
  };
  const std::optional<Stray> stray =
      starts_low && highest < highest_class ? find_stray(values.size(), number_at) : std::nullopt;
  if (stray && stray->follows_tail) {
    return "values";
  }
  throw stoker::BadInput(
      fmt::format(
          R"(has labels that may be classes or amounts: {}; set label_kind = "values" to predict them, "classes" if they are the numbers of classes, or "names" to make each a class)",
          stray
              ? fmt::format("{}, but there is {}", stray->others, describe(stray->sample))
              : fmt::format("{} different whole numbers from {} to {}", distinct, lowest, highest)),
      "label_kind");
}

}  // namespace

stoker::OptionList LabelRules::options() {
  using stoker::Option;
  return {Option::text("label_kind",
                       R"(How to read the labels: as class names ("names"), class numbers )"
                       R"(("classes") or regression targets ("values"). "auto" decides from the )"
                       "training set's labels.")
              .words({"auto", "names", "classes", "values"})
              .defaults_to("auto")
              .resumable(),
          Option::text("class_names",
                       "The names of all classes, in the order of their class numbers. The "
                       "default is the names that occur in the data, sorted.")
              .list()};
}

LabelRules LabelRules::of(const stoker::Context& context) {
  LabelRules rules{context.options.get<std::string>("label_kind"),
                   context.options.get<std::vector<std::string>>("class_names", {})};
  const stoker_field* trained =
      context.training != nullptr ? stoker::find_field(*context.training, "y") : nullptr;
  if (!rules.names.empty()) {
    if (rules.kind != "auto" && rules.kind != "names") {
      throw stoker::BadInput(
          fmt::format(R"(it is for names, and label_kind is "{}"; remove one)", rules.kind),
          "class_names");
    }
    rules.kind = "names";
  } else if (rules.kind == "auto" && trained != nullptr && trained->ndim == 0) {
    rules.kind = trained->classes > 0 ? "classes" : "values";
    rules.kind = trained->name_count > 0 ? "names" : rules.kind;
  }
  return rules;
}

bool LabelRules::is_missing(std::string_view cell) const {
  return cell.empty() || (kind != "names" && datasets::is_missing(cell));
}

void LabelSet::write_to(IndexWriter& index) const {
  index.add_number(classes);
  index.add(names);
  index.add(numbers);
  index.add(values);
}

StoredLabels::StoredLabels(Index& index)
    : classes_(index.next_number()),
      names_(index.next_texts()),
      numbers_(index.next<std::int64_t>()),
      values_(index.next<float>()) {}

stoker::Field StoredLabels::field(const std::string& source) const {
  return {"y", classes_ > 0 ? stoker::i64 : stoker::f32, {}, classes_, source, false, names_.all()};
}

void StoredLabels::write(std::uint64_t index, stoker::Sample out, std::size_t field) const {
  if (classes_ > 0) {
    out.field<std::int64_t>(field)[0] = numbers_[index];
  } else {
    out.field<float>(field)[0] = values_[index];
  }
}

void StoredLabels::add_to(Fingerprint& fingerprint) const {
  fingerprint.add(text_of(classes_ > 0 ? std::as_bytes(numbers_) : std::as_bytes(values_)));
  for (const std::string& name : names_.all()) {
    fingerprint.add(name);
  }
}

std::int64_t StoredLabels::class_of(std::uint64_t index) const {
  return classes_ > 0 ? numbers_[index] : INT64_MIN;
}

void LabelColumn::add(std::string_view cell, std::uint64_t row) {
  const std::less<> is_before;
  if (is_before(cell.data(), file_.data()) ||
      !is_before(cell.data(), file_.data() + file_.size())) {
    cell = copies_.emplace_back(cell);
  }
  cells_.push_back(
      {cell.data(), static_cast<std::uint32_t>(cell.size()), static_cast<std::uint32_t>(row)});
}

bool LabelColumn::holds_names(const PlaceOf& place_of) const {
  const auto is_name = [](const Cell& cell) {
    return !parse_number(cell.text(), '.') && !parse_number(cell.text(), ',');
  };
  // Counting stops once half of the cells are names.
  std::size_t names = 0;
  for (auto cell = cells_.begin(); cell != cells_.end() && 2 * names < cells_.size(); ++cell) {
    names += is_name(*cell) ? 1U : 0U;
  }
  if (names > 0 && 2 * names < cells_.size()) {
    const Cell& first = *std::ranges::find_if(cells_, is_name);
    refuse(
        R"(has the label {} in {}, but most of its labels are numbers; fix it, or set label_kind = "names")",
        in_quotes(first.text()), place_of(first.row));
  }
  return names > 0;
}

LabelSet LabelColumn::as_names(const LabelRules& rules, const PlaceOf& place_of) const {
  NamedClasses classes = number_classes(
      cells_.size(), [&](std::uint64_t index) { return cells_[index].text(); },
      [&](std::uint64_t index) { return place_of(cells_[index].row); }, rules.names);
  return {std::ssize(classes.names), std::move(classes.names), std::move(classes.numbers)};
}

LabelSet LabelColumn::interpret(const LabelRules& rules, const ReadNumber& read,
                                const PlaceOf& place_of) const {
  if (rules.kind == "names" || (rules.kind == "auto" && holds_names(place_of))) {
    return as_names(rules, place_of);
  }
  const auto describe = [&](std::uint64_t index) {
    return fmt::format("the label {} in {}", in_quotes(cells_[index].text()),
                       place_of(cells_[index].row));
  };
  const auto refuse_label = [&](std::size_t index, std::string_view why) {
    refuse("has {}, {}; fix it, or set `label_kind`", describe(index), why);
  };
  LabelSet labels;
  labels.values.reserve(cells_.size());
  for (const Cell& cell : cells_) {
    const double value = read(cell.text(), cell.row).value_or(HUGE_VAL);
    if (std::abs(value) > std::numeric_limits<float>::max()) {
      refuse_label(labels.values.size(), "where a number belongs");
    }
    labels.values.push_back(static_cast<float>(value));
  }
  std::string kind = rules.kind;
  if (kind == "auto") {
    kind = has_unit(cells_.front().text()) ? "values" : kind_of_numbers(labels.values, describe);
  }
  if (kind != "classes") {
    return kind == "names" ? as_names(rules, place_of) : labels;
  }
  labels.numbers.reserve(cells_.size());
  for (const float value : std::exchange(labels.values, {})) {
    if (value < 0 || value >= highest_class || !is_whole(value)) {
      refuse_label(labels.numbers.size(), "where the number of a class belongs");
    }
    labels.classes = std::max(labels.classes, labels.numbers.emplace_back(value) + 1);
  }
  return labels;
}

}  // namespace datasets
