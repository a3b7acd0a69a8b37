#include "storage/review/query.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <compare>
#include <cstring>
#include <set>

#include "foundation/base/failure.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "foundation/base/units.hpp"
#include "foundation/os/clock.hpp"

namespace stoker::review {
namespace {

constexpr std::array own_keys{"folder",      "name",  "group",      "state",    "reason",  "step",
                              "total_steps", "epoch", "restarts",   "started",  "seconds", "age",
                              "best",        "host",  "git_commit", "git_dirty"};

bool is_own_key(const std::string& key) { return std::ranges::count(own_keys, key) > 0; }

bool is_number(const Value& value) {
  return value.is(Value::Type::integer) || value.is(Value::Type::real);
}

bool is_missing(const Value& value) {
  return value.is_null() || (is_number(value) && std::isnan(value.real()));
}

std::string as_words(const Value& value) { return value.text_or(to_json(value)); }

// Compares digits as numbers, so that "trial-9" comes before "trial-10".
std::strong_ordering natural_order(const std::string& left, const std::string& right) {
  return ::strverscmp(left.c_str(), right.c_str()) <=> 0;
}

std::partial_ordering order_of(const Value& left, const Value& right) {
  if (is_number(left) != is_number(right)) {
    return is_number(left) ? std::partial_ordering::less : std::partial_ordering::greater;
  }
  return is_number(left) ? left.real() <=> right.real()
                         : natural_order(as_words(left), as_words(right));
}

std::string without_spaces(std::string text) {
  std::erase(text, ' ');
  return text;
}

class Condition {
 public:
  explicit Condition(const std::string& text) {
    const std::size_t start = text.find_first_of("=!<>~");
    if (start != std::string::npos) {
      const std::size_t length = text.compare(start + 1, 1, "=") == 0 ? 2 : 1;
      key_ = trim(text.substr(0, start));
      relation_ = text.substr(start, length);
      wanted_ = trim(text.substr(start + length));
    }
    if (key_.empty() || relation_ == "!" || relation_ == "~=") {
      throw bad_input(fmt::format(
          "--where '{}' is no condition; write KEY=VALUE, or use != < <= > >= or ~ (contains), "
          "in quotes, as --where 'valid/accuracy>0.9'",
          text));
    }
    double number = 0;
    const char* end = wanted_.data() + wanted_.size();
    const auto [stop, error] = std::from_chars(wanted_.data(), end, number);
    number_ = stop == end && error == std::errc() ? number : parse_duration(wanted_);
  }

  const std::string& key() const { return key_; }

  bool holds_for(const Value& overview) const {
    const Value value = field_of(overview, key_);
    if (is_missing(value)) {
      return relation_ == "!=";
    }
    if (relation_ == "~") {
      return as_words(value).find(wanted_) != std::string::npos;
    }
    const std::partial_ordering order = compare(value);
    if (relation_ == "!=") {
      return order != 0;
    }
    return (order == 0 && relation_.ends_with('=')) || (order < 0 && relation_.starts_with('<')) ||
           (order > 0 && relation_.starts_with('>'));
  }

 private:
  std::partial_ordering compare(const Value& value) const {
    if (is_number(value) && number_) {
      return value.real() <=> *number_;
    }
    if (is_number(value) && relation_.find_first_of("<>") == 0) {
      throw bad_input(
          fmt::format("--where compares {}, a number, with '{}'; give a number", key_, wanted_));
    }
    const std::string words = as_words(value);
    if (number_ && relation_.find_first_of("<>") == 0) {
      return std::partial_ordering::unordered;  // for a word such as "auto"
    }
    return words.find_first_of("[{") == 0
               ? natural_order(without_spaces(words), without_spaces(wanted_))
               : natural_order(words, wanted_);
  }

  std::string key_;
  std::string relation_;
  std::string wanted_;
  std::optional<double> number_;
};

}  // namespace

std::string best_metric_of(const Value& overview) {
  if (!overview["best"].is_null()) {
    return overview["best"]["metric"].text();
  }
  std::string loss;
  for (const auto& [name, value] : overview["metrics"].entries()) {
    if ((name.ends_with("/loss") || name == "loss") && (loss.empty() || loss == "train/loss")) {
      loss = name;
    }
  }
  return loss;
}

Value field_of(const Value& overview, const std::string& key) {
  if (key == "best") {
    return overview["best"].is_null() ? overview["metrics"][best_metric_of(overview)]
                                      : overview["best"]["value"];
  }
  if (key == "age") {
    const Value& started = overview["started"];
    return started.is_null() ? Value() : Value(os::unix_seconds() - started.real());
  }
  if (is_own_key(key)) {
    return overview[key];
  }
  return overview["metrics"].has(key) ? overview["metrics"][key] : overview["settings"][key];
}

void require_key(const std::vector<Value>& overviews, const std::string& key) {
  const auto has_it = [&](const Value& overview) { return !field_of(overview, key).is_null(); };
  if (key.empty() || overviews.empty() || is_own_key(key) ||
      std::ranges::any_of(overviews, has_it)) {
    return;
  }
  std::set<std::string> known(own_keys.begin(), own_keys.end());
  std::optional<std::string> meant;
  for (const Value& overview : overviews) {
    for (const char* part : {"metrics", "settings"}) {
      for (const auto& entry : overview[part].entries()) {
        known.insert(entry.key);
        if (!meant && (entry.key.ends_with("." + key) || entry.key.ends_with("/" + key))) {
          meant = entry.key;
        }
      }
    }
  }
  meant = meant ? meant : closest(key, {known.begin(), known.end()});
  throw bad_input(fmt::format(
      "no run has '{}'; {}", key,
      meant ? "did you mean " + *meant + "?"
            : "name a metric, a key of the config, or one of " +
                  join(std::vector<std::string>(own_keys.begin(), own_keys.end()), ", ")));
}

std::string key_of_condition(const std::string& condition) { return Condition(condition).key(); }

void keep_where(std::vector<Value>& overviews, const std::vector<std::string>& conditions) {
  const std::vector<Condition> parsed(conditions.begin(), conditions.end());
  for (const Condition& condition : parsed) {
    require_key(overviews, condition.key());
  }
  for (const Condition& condition : parsed) {
    std::erase_if(overviews, [&](const Value& overview) { return !condition.holds_for(overview); });
  }
}

void sort_by(std::vector<Value>& overviews, const std::string& key, bool reversed) {
  std::vector<std::pair<Value, std::size_t>> ranked;
  for (const Value& overview : overviews) {
    Value value = field_of(overview, key.empty() ? "started" : key);
    if (key == "best" && is_number(value) && !overview["best"].is_null() &&
        overview["settings"]["checkpoint.best.mode"] == Value("max")) {
      value = -value.real();
    }
    ranked.emplace_back(std::move(value), ranked.size());
  }
  std::ranges::stable_sort(ranked, [&](const auto& left, const auto& right) {
    if (is_missing(left.first) || is_missing(right.first)) {
      return !is_missing(left.first);
    }
    const std::partial_ordering order = order_of(left.first, right.first);
    return reversed ? order > 0 : order < 0;
  });
  std::vector<Value> sorted;
  sorted.reserve(ranked.size());
  for (const auto& [value, position] : ranked) {
    sorted.push_back(std::move(overviews[position]));
  }
  // A latest loss can't be compared with the best value of another metric.
  if (key == "best") {
    std::ranges::stable_partition(sorted,
                                  [](const Value& each) { return !each["best"].is_null(); });
  }
  overviews = std::move(sorted);
}

}  // namespace stoker::review
