#include "config/diff_redaction.hpp"

#include <algorithm>
#include <array>

#include "foundation/base/secret_rules.hpp"
#include "foundation/base/text.hpp"

namespace stoker::config {
namespace {

// Returns the name at the end of `text`, which then loses that name and the marks after it.
std::string_view take_name(std::string_view& text) {
  const std::size_t end = text.find_last_not_of(" \t=:,\"'\\]") + 1;
  std::size_t start = end;
  while (start > 0 && is_plain_name(text.substr(start - 1, 1))) {
    --start;
  }
  const std::string_view name = text.substr(start, end - start);
  text = text.substr(0, start);
  return name;
}

// `before` may end like `key = `, `key: str = `, `"key": ` or `("KEY", `.
bool is_named_as_secret(std::string_view before, std::string_view value) {
  const std::string_view marks = before.substr(before.find_last_not_of(" \t=:,\"'\\]") + 1);
  const std::string_view name = take_name(before);
  const bool is_variable = std::ranges::none_of(name, [](char letter) { return letter >= 'a'; });
  if (marks.find(',') != std::string::npos ? !is_variable && !name.starts_with("--")
                                           : marks.find_first_of("=:") == std::string::npos) {
    return false;
  }
  return is_secret(name, value) || (before.ends_with(": ") && is_secret(take_name(before), value));
}

// In source code only a literal or a comment can hold a secret: `token=tokens[0]` is an expression.
bool is_in_text(std::string_view line, std::size_t at) {
  char quote = 0;
  for (const char letter : line.substr(0, at)) {
    if (quote == 0 && letter == '#') {
      return true;
    }
    if (letter == '"' || letter == '\'') {
      quote = quote == 0 ? letter : quote == letter ? '\0' : quote;
    }
  }
  return quote != 0;
}

std::vector<TextSpan> spans_in(std::string_view line, bool is_source) {
  std::vector<TextSpan> spans = secrets_in(line);
  std::erase_if(spans,
                [&](const TextSpan& span) { return is_source && !is_in_text(line, span.begin); });
  for (std::size_t at = 0; at < line.size(); ++at) {
    const bool is_quoted = line[at] == '"' || line[at] == '\'';
    if (!is_quoted && (is_source || (line[at] != '=' && line[at] != ':'))) {
      continue;
    }
    const std::size_t begin = std::min(line.find_first_not_of(' ', at + 1), line.size());
    const std::size_t end =
        std::min(line.find_first_of(is_quoted ? "\"'\\" : "\"'\\ \r", begin), line.size());
    if (is_named_as_secret(line.substr(0, at + 1), line.substr(begin, end - begin))) {
      spans.push_back({begin, end});
    }
  }
  // A template or a variable only says where the secret comes from.
  std::erase_if(spans, [&](const TextSpan& span) {
    return span.of(line).starts_with('{') || span.of(line).starts_with('$');
  });
  std::ranges::sort(spans, {}, &TextSpan::begin);
  return spans;
}

std::string masked_line(std::string_view line, bool is_source) {
  std::string masked;
  std::size_t at = 0;
  for (const TextSpan& span : spans_in(line, is_source)) {
    if (span.begin >= at) {
      masked.append(line.substr(at, span.begin - at)).append(secret_mask);
    }
    at = std::max(at, span.end);
  }
  return masked.append(line.substr(at));
}

}  // namespace

std::string masked_diff(std::string diff, const Secrets& secrets) {
  secrets.hide_in(diff);
  std::vector<std::string> lines = split(diff, '\n');
  bool is_source = false;
  bool is_in_hunk = false;
  bool is_in_key = false;
  for (std::string& line : lines) {
    if (line.starts_with("diff ")) {
      is_in_hunk = is_in_key = false;
      is_source = std::ranges::any_of(std::array{".py", ".cpp", ".hpp", ".c", ".h", ".cu"},
                                      [&](const char* suffix) { return line.ends_with(suffix); });
    }
    is_in_hunk = is_in_hunk || line.starts_with("@@");
    if (!is_in_hunk || line.empty()) {
      continue;
    }
    const bool bounds_key = line.find("PRIVATE KEY-----") != std::string::npos;
    const bool ends_key = bounds_key && line.find("-----END") != std::string::npos;
    line = line.front() + (is_in_key || bounds_key ? std::string(secret_mask)
                                                   : masked_line(line.substr(1), is_source));
    is_in_key = (is_in_key || bounds_key) && !ends_key;
  }
  return join(lines, "\n");
}

}  // namespace stoker::config
