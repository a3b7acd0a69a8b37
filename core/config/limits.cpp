#include "config/limits.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "foundation/base/failure.hpp"

namespace stoker::config {
namespace {

void measure(const Node& node, std::size_t depth, Extent& extent) {
  require_within(limits::depth, depth, node.origin.place);
  extent.values += 1;
  extent.keys += node.is_table() ? node.children.size() : 0;
  extent.bytes +=
      node.key.size() + (node.type == Value::Type::text ? node.scalar.text().size() : 0);
  for (const Node& child : node.children) {
    measure(child, depth + 1, extent);
  }
}

// Returns the position of the last character of the string that begins at `at`.
std::size_t end_of_string(std::string_view text, std::size_t at) {
  const char quote = text[at];
  const bool is_multiline = text.substr(at, 3) == std::string(3, quote);
  const std::string_view closing = text.substr(at, is_multiline ? 3 : 1);
  for (at += closing.size(); at < text.size(); ++at) {
    if (text[at] == '\\' && quote == '"') {
      ++at;
    } else if (text.substr(at).starts_with(closing)) {
      // Quotes just before the closing three belong to the string.
      return is_multiline ? std::min(text.find_first_not_of(quote, at), text.size()) - 1 : at;
    }
  }
  return text.size();
}

// Finds an exceeded limit by counting punctuation, so every part of a dotted key counts as a key.
const Limit* exceeded_by(std::string_view text) {
  if (text.size() > limits::bytes.most) {
    return &limits::bytes;
  }
  std::size_t dots = 0;  // in the present key or number
  std::size_t open_brackets = 0;
  std::size_t keys = 0;
  std::size_t commas = 0;
  bool is_in_value = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    switch (text[at]) {
      case '"':
      case '\'': at = end_of_string(text, at); break;
      case '#': at = std::min(text.find('\n', at), text.size()) - 1; break;
      case '.': ++dots; break;
      case '=':
        keys += std::exchange(dots, 0) + 1;
        is_in_value = true;
        break;
      case '[':
      case '{': ++open_brackets; break;
      case ']':
      case '}':
        open_brackets -= open_brackets > 0 ? 1 : 0;
        keys += is_in_value || open_brackets > 0 ? 0 : dots + 1;
        break;
      case ',':
        ++commas;
        dots = 0;
        break;
      case '\n':
        dots = 0;
        is_in_value = is_in_value && open_brackets > 0;
        break;
      default: break;
    }
    if (std::max(dots, open_brackets) > limits::depth.most) {
      return &limits::depth;
    }
  }
  return keys > limits::keys.most       ? &limits::keys
         : commas > limits::values.most ? &limits::values
                                        : nullptr;
}

}  // namespace

void require_within(const Limit& limit, std::size_t amount, std::string_view place) {
  if (amount > limit.most) {
    throw bad_input(fmt::format("{}: the config has more than {} {}, which is the limit; {}", place,
                                limit.most, limit.what, limit.cure));
  }
}

void require_overrides_within_limits(const std::vector<std::string>& overrides) {
  require_within(limits::overrides, overrides.size(), command_line);
  std::size_t bytes = 0;
  for (const std::string& text : overrides) {
    bytes += text.size();
  }
  require_within(limits::bytes, bytes, command_line);
}

Extent require_within_limits(const Node& tree, std::string_view place) {
  Extent extent;
  measure(tree, 0, extent);
  require_within(limits::values, extent.values, place);
  require_within(limits::keys, extent.keys, place);
  require_within(limits::bytes, extent.bytes, place);
  return extent;
}

void require_toml_within_limits(std::string_view text, std::string_view place) {
  if (const Limit* limit = exceeded_by(text)) {
    require_within(*limit, limit->most + 1, place);
  }
}

bool is_toml_within_limits(std::string_view text) { return exceeded_by(text) == nullptr; }

}  // namespace stoker::config
