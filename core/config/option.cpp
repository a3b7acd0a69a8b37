#include "config/option.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "foundation/base/failure.hpp"
#include "foundation/base/text.hpp"
#include "foundation/base/units.hpp"

namespace stoker::config {
namespace {

std::string_view type_description(OptionType type) {
  switch (type) {
    case OptionType::boolean: return "true or false";
    case OptionType::integer: return "an integer";
    case OptionType::real: return "a number";
    case OptionType::text: return "a string";
    case OptionType::path: return "a path";
    case OptionType::duration: return "a duration";
    case OptionType::size: return "a size";
    case OptionType::metric: return "a metric's name";
    case OptionType::any: return "any value";
    case OptionType::code: return "Python's code or data";
  }
  broken_invariant("an option has a known type");
}

std::string bound_text(OptionType type, double bound) {
  if (type == OptionType::duration) {
    return exact_duration(bound);
  }
  return type == OptionType::size ? exact_size(static_cast<std::uint64_t>(bound))
                                  : fmt::format("{}", bound);
}

}  // namespace

std::string Option::item_description() const {
  std::vector<std::string> alternatives;
  if (type != OptionType::text || words.empty()) {
    std::string text(type_description(type));
    if (minimum && maximum) {
      text += fmt::format(" from {} to {}", bound_text(type, *minimum), bound_text(type, *maximum));
    } else if (minimum) {
      text += " of at least " + bound_text(type, *minimum);
    } else if (maximum) {
      text += " of at most " + bound_text(type, *maximum);
    }
    alternatives.push_back(type == OptionType::duration ? text + R"( (with a unit, as in "5s"))"
                                                        : text);
  }
  for (const std::string& word : words) {
    alternatives.push_back('"' + word + '"');
  }
  const std::string last = alternatives.back();
  alternatives.pop_back();
  return alternatives.empty() ? last : join(alternatives, ", ") + " or " + last;
}

Option Option::of_items() const {
  Option item = *this;
  if (!takes_text()) {
    item.words.clear();
  }
  return item;
}

std::string Option::description() const {
  if (!list && !table) {
    return item_description();
  }
  const std::string whole =
      takes_text() || words.empty() ? "" : fmt::format(R"("{}", or )", join(words, R"(", ")"));
  return fmt::format("{}a {}, each item {}", whole, list ? "list" : "table",
                     of_items().item_description());
}

Value Option::written(const Value& checked) const {
  Value shown = checked;
  if (checked.is(Value::Type::list)) {
    shown = Value::list();
    for (const Value& item : checked.items()) {
      shown.push(written(item));
    }
  } else if (checked.is(Value::Type::table)) {
    for (const auto& [key, item] : checked.entries()) {
      shown.set(key, written(item));
    }
  } else if (type == OptionType::duration && checked.is(Value::Type::real)) {
    shown = exact_duration(checked.real());
  } else if (type == OptionType::size && checked.is(Value::Type::integer)) {
    shown = exact_size(checked.count());
  }
  return shown;
}

const Option* find_option(const Options& options, std::string_view name) {
  const auto found = std::ranges::find(options, name, &Option::name);
  return found == options.end() ? nullptr : &*found;
}

}  // namespace stoker::config
