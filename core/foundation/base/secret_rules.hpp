// The rules that say which texts are secrets. docs/config.md states them for users.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stoker {

inline constexpr std::string_view secret_mask = "[secret]";

// A stored config refers to a variable with this prefix where a secret was written out.
inline constexpr std::string_view placeholder_prefix = "STOKER_SECRET_";

// A shorter secret cannot be told from ordinary text.
inline constexpr std::size_t shortest_secret = 6;

struct TextSpan {
  std::size_t begin = 0;
  std::size_t end = 0;

  std::string_view of(std::string_view text) const { return text.substr(begin, end - begin); }
  bool overlaps(const TextSpan& other) const { return begin < other.end && other.begin < end; }
};

// Whether `text` is a secret as the value of a key, an option or a header called `name`.
bool is_secret(std::string_view name, std::string_view text);

// Whether all of a variable's value is a secret.
bool is_secret_variable(std::string_view name, std::string_view value);

// The secrets that a text gives away by its form: a URL's password or signature, `token=...`,
// `--password ...` and `Bearer ...`. The spans may overlap.
std::vector<TextSpan> secrets_in(std::string_view text);

// The query of each signed URL. A new signature changes its dates too.
std::vector<TextSpan> signed_queries_in(std::string_view text);

// Whether finding a secret inside another text can hardly be chance, as it can for "postgres".
bool is_distinctive(std::string_view secret);

struct SecretVariable {
  std::string name;
  std::string value;
};

// The variables of the environment that are secrets or hold some.
std::vector<SecretVariable> secret_variables();

// What stands before the '@' of "https://user:password@host"; "" if there is nothing.
std::string_view credentials_in_url(std::string_view url, bool may_lack_scheme = false);

}  // namespace stoker
