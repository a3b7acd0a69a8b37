#include "config/toml_reader.hpp"

// Where toml++ is compiled from its headers, it asserts on some malformed text before it reports
// it.
#define TOML_ASSERT(condition) static_cast<void>(0)

#include <fcntl.h>
#include <fmt/core.h>
#include <toml++/toml.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <sstream>

#include "config/limits.hpp"
#include "foundation/base/text.hpp"

namespace stoker::config {
namespace {

// `origin.place` gets the line number if `with_lines`.
Node convert(const toml::node& source, const Origin& origin, bool with_lines) {
  Origin here = origin;
  if (with_lines) {
    here.place = fmt::format("{}:{}", origin.place, source.source().begin.line);
  }
  Node node = Node::of(Value(), here);
  if (const toml::table* table = source.as_table()) {
    // toml++ sorts keys by name, but hooks and evaluation sets run in the order written.
    std::vector<std::pair<const toml::key*, const toml::node*>> entries;
    for (const auto& [key, value] : *table) {
      entries.emplace_back(&key, &value);
    }
    std::sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) {
      return a.first->source().begin < b.first->source().begin;
    });
    node.type = Value::Type::table;
    for (const auto& [key, value] : entries) {
      node.children.push_back(convert(*value, origin, with_lines));
      node.children.back().key = key->str();
    }
  } else if (const toml::array* array = source.as_array()) {
    node.type = Value::Type::list;
    for (const toml::node& item : *array) {
      node.children.push_back(convert(item, origin, with_lines));
    }
  } else {
    source.visit([&](const auto& scalar) {
      if constexpr (toml::is_string<decltype(scalar)> || toml::is_number<decltype(scalar)> ||
                    toml::is_boolean<decltype(scalar)>) {
        node = Node::of(scalar.get(), here);
      } else if constexpr (toml::is_value<decltype(scalar)>) {
        std::ostringstream text;
        text << scalar.get();
        node = Node::of(text.str(), here);
      }
    });
  }
  return node;
}

// The limit is checked while reading, since a pipe or a device has no size.
std::string read_bounded(const os::Path& path) {
  constexpr std::size_t piece = 65536;
  const os::File file(path, O_RDONLY);
  std::string bytes;
  while (file.read_more(bytes, piece)) {
    require_within(limits::bytes, bytes.size(), path.string());
  }
  return bytes;
}

// A byte order mark names the encoding, which is otherwise UTF-8.
std::string decoded(const std::string& bytes, const os::Path& path) {
  const auto size = static_cast<std::int32_t>(bytes.size());
  UErrorCode status = U_ZERO_ERROR;
  const char* marked = ucnv_detectUnicodeSignature(bytes.data(), size, nullptr, &status);
  const char* encoding = marked != nullptr ? marked : "UTF-8";
  const icu::LocalUConverterPointer converter(ucnv_open(encoding, &status));
  ucnv_setToUCallBack(converter.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr,
                      &status);
  std::string text;
  icu::UnicodeString(bytes.data(), size, converter.getAlias(), status).toUTF8String(text);
  if (U_FAILURE(status) != 0 || text.find('\0') != std::string::npos) {
    throw bad_input(fmt::format("{} is not text in the encoding {}; save the file as UTF-8",
                                path.string(), encoding));
  }
  return text;
}

std::string_view syntax_advice(std::string_view description) {
  const auto mentions = [&](std::string_view words) {
    return description.find(words) != std::string_view::npos;
  };
  if (mentions("escape sequence") || mentions("unicode scalar")) {
    return "; put a string with backslashes in single quotes";
  }
  if (mentions("value type") || mentions("parsing boolean") || mentions("parsing floating-point") ||
      mentions("expected a comment or whitespace")) {
    return R"(; values are written as "text", 0.5, true or "10m")";
  }
  return "";
}

std::optional<toml::table> try_parse(const std::string& text) {
  try {
    return toml::parse(text);
  } catch (const toml::parse_error&) {
    return std::nullopt;
  }
}

}  // namespace

Node read_toml_file(const os::Path& path, int layer) {
  std::string text;
  try {
    text = decoded(read_bounded(path), path);
  } catch (const Failure& failure) {
    throw bad_input(failure.what());
  }
  require_toml_within_limits(text, path.string());
  // A pipe, as in `stoker run <(...)`, has no folder, so its paths start at the working directory.
  std::error_code ignored;
  const os::Path folder =
      std::filesystem::is_regular_file(path, ignored) && !path.string().starts_with("/dev/")
          ? std::filesystem::absolute(path).parent_path()
          : std::filesystem::current_path();
  try {
    Node root = convert(toml::parse(text), {path.string(), folder, layer}, true);
    root.origin.place = path.string();
    return root;
  } catch (const toml::parse_error& error) {
    const toml::source_position at = error.source().begin;
    throw bad_input(fmt::format("{}:{}:{}: this is not valid TOML ({}){}", path.string(), at.line,
                                at.column, error.description(),
                                syntax_advice(error.description())));
  }
}

Node read_typed(const std::string& text, const Origin& origin) {
  if (trim(text).starts_with('[') || trim(text).starts_with('{')) {
    require_toml_within_limits(text, origin.place);
  } else if (!is_toml_within_limits(text)) {
    Node node = Node::of(text, origin);
    node.typed = text;
    return node;
  }
  // Also parsing the text inside a list rejects a comment or another key after the value.
  const auto alone = try_parse("value = " + text);
  const auto listed = try_parse("value = [" + text + "]");
  const bool is_toml = alone && listed && alone->size() == 1 && listed->size() == 1;
  Node node = is_toml ? convert(*alone->get("value"), origin, false) : Node::of(text, origin);
  const bool quoted = trim(text).starts_with('"') || trim(text).starts_with('\'');
  if (!is_toml || !quoted) {
    node.typed = text;
  }
  return node;
}

std::optional<KeyPath> read_key(const std::string& text) {
  require_toml_within_limits(text, "a key");
  const auto parsed =
      text.find('\n') == std::string::npos ? try_parse(text + " = 0") : std::nullopt;
  if (!parsed || parsed->empty()) {
    return std::nullopt;
  }
  KeyPath path;
  for (const toml::table* table = &*parsed; table != nullptr && !table->empty();) {
    const auto entry = table->begin();
    path.emplace_back(entry->first.str());
    table = entry->second.as_table();
  }
  return path;
}

}  // namespace stoker::config
