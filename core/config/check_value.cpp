#include "config/check_value.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "config/file_paths.hpp"
#include "config/redaction.hpp"
#include "config/references.hpp"
#include "config/targets.hpp"
#include "config/toml_reader.hpp"
#include "config/toml_writer.hpp"
#include "foundation/base/text.hpp"
#include "foundation/base/units.hpp"

namespace stoker::config {
namespace {

void settle_item(Node& node, const Option& option) {
  if (node.typed && option.takes_text()) {
    const std::string key = node.key;
    node = Node::of(*node.typed, node.origin);
    node.key = key;
  }
}

std::optional<Value> as_integer(const Value& value) {
  // People write 1e6 for a number of steps.
  if (value.is(Value::Type::real) && std::trunc(value.real()) == value.real() &&
      std::abs(value.real()) <= 0x1p53) {
    return static_cast<std::int64_t>(value.real());
  }
  return value.is(Value::Type::integer) ? std::optional(value) : std::nullopt;
}

std::optional<Value> as_duration(const Value& value) {
  const auto seconds = value == Value(0) ? 0.0 : parse_duration(value.text_or(""));
  return seconds ? std::optional(Value(*seconds)) : std::nullopt;
}

std::optional<Value> as_size(const Value& value) {
  const auto bytes = value.is(Value::Type::integer) && value.integer() >= 0
                         ? value.count()
                         : parse_size(value.text_or(""));
  return bytes ? std::optional(Value(*bytes)) : std::nullopt;
}

std::optional<Value> converted(const Node& node, const Option& option) {
  const Value& value = node.scalar;
  const auto only_if = [](bool fits, const Value& result) {
    return fits ? std::optional(result) : std::nullopt;
  };
  const bool number = value.is(Value::Type::integer) ||
                      (value.is(Value::Type::real) && std::isfinite(value.real()));
  switch (option.type) {
    case OptionType::boolean: return only_if(value.is(Value::Type::boolean), value);
    case OptionType::integer: return as_integer(value);
    case OptionType::real: return only_if(number, number ? value.real() : 0);
    case OptionType::text:
    case OptionType::metric:
      if (option.takes_scalars && (number || value.is(Value::Type::boolean))) {
        return toml_value(value);
      }
      return only_if(value.is(Value::Type::text) && option.words.empty(), value);
    case OptionType::path:
      return only_if(!value.text_or("").empty(),
                     resolve_path(value.text_or(""), node.origin.base).string());
    case OptionType::duration: return as_duration(value);
    case OptionType::size: return as_size(value);
    case OptionType::any: return node.value();
    case OptionType::code: return with_resolved_targets(node);
  }
  broken_invariant("an option has a known type");
}

bool in_range(const Value& value, const Option& option) {
  if (!value.is(Value::Type::integer) && !value.is(Value::Type::real)) {
    return true;
  }
  return !(option.minimum && value.real() < *option.minimum) &&
         !(option.maximum && value.real() > *option.maximum);
}

std::string advice_for(const Node& node, const Option& option) {
  if (option.secret) {
    return "";
  }
  // By spelling alone, the suggestion for "gpu" would be "cpu".
  const std::string written = node.scalar == Value("gpu") ? "cuda" : node.scalar.text_or("");
  if (const auto word = closest(written, option.words)) {
    return fmt::format(R"(; did you mean "{}"?)", *word);
  }
  if (option.type == OptionType::duration) {
    return R"(; write it as "90s", "10m" or "1h30m")";
  }
  if (option.type == OptionType::size) {
    return R"(; write it as "512MiB" or "2GB")";
  }
  if (option.takes_text()) {
    return node.type != Value::Type::text && node.children.empty() && option.words.empty()
               ? "; put it in quotes"
               : "";
  }
  if (node.type == Value::Type::text &&
      converted(read_typed(node.scalar.text(), node.origin), option)) {
    return "; remove the quotes";
  }
  return option.type == OptionType::real && node.type == Value::Type::text
             ? "; write it as 0.5 or 1e-3"
             : "";
}

std::string found_text(const Node& node, const Option& option) {
  return option.secret || !node.children.empty() ? std::string(describe(node.type))
                                                 : toml_value(masked(node.value(), node.key));
}

bool is_url(const std::string& text) {
  const std::size_t scheme = text.find("://");
  return scheme != std::string::npos && scheme < text.find('/');
}

std::optional<Value> check_item(Node node, const Option& option, const std::string& key,
                                Problems& problems) {
  settle_item(node, option);
  if (option.type != OptionType::code && is_clock_reference(node.scalar.text_or(""))) {
    problems.add(
        node.origin.place,
        fmt::format("{} can't be {}, which only a Python target's `args` can use; give it a value",
                    key, node.scalar.text()));
    return std::nullopt;
  }
  if (node.type == Value::Type::text &&
      std::count(option.words.begin(), option.words.end(), node.scalar.text()) > 0) {
    return node.scalar;
  }
  if (option.type == OptionType::path && is_url(node.scalar.text_or(""))) {
    problems.add(
        node.origin.place,
        fmt::format("{} is a URL, {}, but must be a path on this machine; download it first, "
                    "or in a Python plugin's `prepare`, which runs once before the "
                    "training starts",
                    key, found_text(node, option)));
    return std::nullopt;
  }
  std::optional<Value> value = converted(node, option);
  if (!value || !in_range(*value, option)) {
    problems.add(node.origin.place,
                 fmt::format("{} must be {}, not {}{}", key, option.item_description(),
                             found_text(node, option), value ? "" : advice_for(node, option)));
    return std::nullopt;
  }
  // Neither config.toml nor a plugin's string can hold a NUL or invalid UTF-8.
  const std::string text = value->text_or("");
  if (escape_invalid_utf8(text) != text || text.find('\0') != std::string::npos) {
    problems.add(node.origin.place,
                 fmt::format("{} holds a NUL, or bytes that are not UTF-8; rename it", key));
    return std::nullopt;
  }
  return value;
}

}  // namespace

void settle(Node& node, const Option& option) {
  if (!(option.list || option.table) || (node.type != Value::Type::list && !node.is_table())) {
    settle_item(node, option);
  }
  node.typed.reset();
}

std::optional<Value> check_value(Node node, const Option& option, const std::string& key,
                                 Problems& problems) {
  settle(node, option);

  const bool is_word = !option.takes_text() && !option.words.empty() &&
                       node.type == Value::Type::text && !node.scalar.text().starts_with('[');
  if (is_word || (!option.list && !option.table)) {
    return check_item(node, option, key, problems);
  }
  const bool is_lone_item =
      option.takes_text() ? node.type == Value::Type::text && !node.scalar.text().starts_with('[')
                          : node.type == Value::Type::integer || node.type == Value::Type::real;
  if (option.list && is_lone_item) {
    node.children = {node};
    node.type = Value::Type::list;
  }
  if (node.type != (option.list ? Value::Type::list : Value::Type::table)) {
    const char* example = option.takes_text() ? R"(["a", "b"])" : "[1, 2]";
    problems.add(node.origin.place,
                 fmt::format("{} must be {}, not {}; write it as {}", key, option.description(),
                             found_text(node, option), option.list ? example : "{ name = value }"));
    return std::nullopt;
  }
  const Option of_items = option.of_items();
  Value checked = option.list ? Value::list() : Value::table();
  bool whole = true;
  for (const Node& child : node.children) {
    const std::optional<Value> item = check_item(
        child, of_items, option.list ? "each item of " + key : key + "." + child.key, problems);
    whole = whole && item;
    if (item && option.list) {
      checked.push(*item);
    } else if (item) {
      checked.set(child.key, *item);
    }
  }
  return whole ? std::optional(checked) : std::nullopt;
}

}  // namespace stoker::config
