// These rules decide which texts are secrets. docs/config.md states them for users.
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

// Returns whether `text` is a secret when it is the value of the key, option or header `name`.
bool is_secret(std::string_view name, std::string_view text);

// Returns whether an environment variable's whole value is a secret.
bool is_secret_variable(std::string_view name, std::string_view value);

// Finds the secrets that can be recognised by their form: a URL's password or signature,
// `token=...`, `--password ...` and `Bearer ...`. The spans may overlap.
std::vector<TextSpan> secrets_in(std::string_view text);

// Finds the whole query of each signed URL, since signing again changes the query's dates too.
std::vector<TextSpan> signed_queries_in(std::string_view text);

// Returns whether the secret is unlikely to occur in other text by chance, unlike "postgres".
bool is_distinctive(std::string_view secret);

struct SecretVariable {
  std::string name;
  std::string value;
};

// Returns the environment variables that are secrets or contain secrets.
std::vector<SecretVariable> secret_variables();

// Returns "user:password" from "https://user:password@host", or "" if the URL has no credentials.
std::string_view credentials_in_url(std::string_view url, bool may_lack_scheme = false);

}  // namespace stoker
