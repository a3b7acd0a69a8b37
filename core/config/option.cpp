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
    case OptionType::duration: return "a duration with its unit";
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

template <class T>
Value value_or_null(const std::optional<T>& optional) {
  return optional ? Value(*optional) : Value();
}

std::optional<double> optional_real(const Value& value) {
  return value.is_null() ? std::nullopt : std::optional(value.real());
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
    alternatives.push_back(text);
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

Value Option::to_value() const {
  return Value::table({{"name", name},
                       {"type", static_cast<int>(type)},
                       {"help", help},
                       {"fallback", value_or_null(fallback)},
                       {"minimum", value_or_null(minimum)},
                       {"maximum", value_or_null(maximum)},
                       {"words", Value::list_of(words)},
                       {"required", required},
                       {"list", list},
                       {"table", table},
                       {"secret", secret},
                       {"resumable", resumable}});
}

Option Option::from_value(const Value& value) {
  Option option{.name = value["name"].text(),
                .type = static_cast<OptionType>(value["type"].integer()),
                .help = value["help"].text(),
                .minimum = optional_real(value["minimum"]),
                .maximum = optional_real(value["maximum"]),
                .required = value["required"].boolean(),
                .list = value["list"].boolean(),
                .table = value["table"].boolean(),
                .secret = value["secret"].boolean(),
                .resumable = value["resumable"].boolean()};
  if (!value["fallback"].is_null()) {
    option.fallback = value["fallback"].text();
  }
  for (const Value& word : value["words"].items()) {
    option.words.push_back(word.text());
  }
  return option;
}

const Option* find_option(const Options& options, std::string_view name) {
  const auto found = std::find_if(options.begin(), options.end(),
                                  [&](const Option& option) { return option.name == name; });
  return found == options.end() ? nullptr : &*found;
}

Value PluginInfo::to_value() const {
  Value declared = Value::list();
  for (const Option& option : options) {
    declared.push(option.to_value());
  }
  return Value::table({{"kind", kind},
                       {"name", name},
                       {"error", error},
                       {"library", library},
                       {"version", version},
                       {"help", help},
                       {"options", declared},
                       {"needs_python", needs_python}});
}

PluginInfo PluginInfo::from_value(const Value& value) {
  PluginInfo info{value["kind"].text(),    value["name"].text(),    value["error"].text(),
                  value["library"].text(), value["version"].text(), value["help"].text()};
  for (const Value& option : value["options"].items()) {
    info.options.push_back(Option::from_value(option));
  }
  info.needs_python = value["needs_python"].boolean();
  return info;
}

}  // namespace stoker::config
