#include "foundation/base/secret_marks.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "foundation/base/secrets.hpp"
#include "foundation/base/text.hpp"

namespace stoker {
namespace {

constexpr std::string_view mark_start = "[stoker secret ";

}  // namespace

SecretMarks::SecretMarks(const Value& secrets) {
  // Most marked texts are JSON. If escaping doesn't change a secret, the JSON mark must match
  // first, since a rotated secret may need escaping.
  for (const auto& [name, secret] : secrets.entries()) {
    marks_.push_back({fmt::format("{}{}]", mark_start, name), json_escaped(secret.text())});
    marks_.push_back({fmt::format("{}{}, unescaped]", mark_start, name), secret.text()});
    marks_.push_back(
        {fmt::format("{}{}, in a URL]", mark_start, name), percent_encoded(secret.text())});
  }
  std::ranges::stable_sort(marks_, std::greater(),
                           [](const Mark& each) { return each.secret.size(); });
}

std::string SecretMarks::mark(std::string text) const {
  for (const Mark& each : marks_) {
    if (is_distinctive(each.secret)) {
      replace_all(text, each.secret, each.text);
    }
  }
  return text;
}

std::string SecretMarks::restore(std::string text) const {
  if (text.find(mark_start) != std::string::npos) {
    for (const Mark& each : marks_) {
      replace_all(text, each.text, each.secret);
    }
  }
  return text;
}

std::string SecretMarks::first_name_in(std::string_view text) {
  const std::size_t at = text.find(mark_start);
  const std::string_view rest = at == std::string::npos ? "" : text.substr(at + mark_start.size());
  return std::string(rest.substr(0, rest.find_first_of(",]")));
}

}  // namespace stoker
