#include "base/secrets.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace stoker {
namespace {

constexpr std::size_t shortest_secret = 6;

}  // namespace

void Secrets::add(std::string secret) {
  if (secret.size() >= shortest_secret && std::ranges::count(secrets_, secret) == 0) {
    secrets_.push_back(std::move(secret));
    std::ranges::sort(secrets_, std::greater(), &std::string::size);
  }
}

void Secrets::add_from_environment() {
  for (const SecretVariable& variable : secret_variables()) {
    const std::string_view credentials = credentials_in_url(variable.value);
    add(credentials.empty() ? variable.value : std::string(credentials));
  }
}

void Secrets::hide_in(std::string& text) const {
  constexpr std::string_view mask = "[secret]";
  for (const std::string& secret : secrets_) {
    for (std::size_t at = text.find(secret); at != std::string::npos;
         at = text.find(secret, at + mask.size())) {
      text.replace(at, secret.size(), mask);
    }
  }
}

void Secrets::hide_in_record(Value& record) const {
  // Only free text: a password that happens to be "training" must not spoil a record's type.
  for (const char* key : {"text", "reason", "verdict", "problem"}) {
    if (record[key].is(Value::Type::text)) {
      std::string text = record[key].text();
      hide_in(text);
      record.set(key, std::move(text));
    }
  }
}

std::string Secrets::hide_in_piece(std::string_view piece, std::string& withheld,
                                   bool is_last) const {
  std::string text = withheld.append(piece);
  hide_in(text);
  const std::size_t whole = text.size() - (is_last ? 0 : unfinished_length(text));
  withheld = text.substr(whole);
  text.resize(whole);
  return text;
}

std::size_t Secrets::unfinished_length(std::string_view text) const {
  std::size_t longest = 0;
  for (const std::string_view secret : secrets_) {
    for (std::size_t length = std::min(secret.size() - 1, text.size()); length > longest;
         --length) {
      longest = text.ends_with(secret.substr(0, length)) ? length : longest;
    }
  }
  return longest;
}

std::vector<SecretVariable> secret_variables() {
  constexpr std::array endings{"_TOKEN",      "_PASSWORD", "_SECRET",     "_SECRET_KEY",
                               "_ACCESS_KEY", "_API_KEY",  "_WEBHOOK_URL"};
  std::vector<SecretVariable> found;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    const std::string_view value = text.substr(std::min(name.size() + 1, text.size()));
    const bool says_so =
        std::ranges::any_of(endings, [&](const char* ending) { return name.ends_with(ending); });
    if (value.size() >= shortest_secret && (says_so || !credentials_in_url(value).empty())) {
      found.push_back({std::string(name), std::string(value)});
    }
  }
  return found;
}

std::string_view credentials_in_url(std::string_view url, bool may_lack_scheme) {
  constexpr std::size_t none = std::string_view::npos;
  const std::size_t scheme = url.find("://");
  const std::string_view rest = url.substr(scheme == none ? 0 : scheme + 3);
  const std::string_view authority = rest.substr(0, rest.find_first_of("/?#"));
  // What follows the colon is no port, so it is a password with a slash that should be escaped.
  const std::size_t colon = authority.find(':');
  const bool is_cut = colon != none && authority.find_first_of("@[") == none &&
                      !parse_count(authority.substr(colon + 1));
  const std::size_t end = (is_cut ? rest : authority).rfind('@');
  return end == none || (scheme == none && !may_lack_scheme) ? std::string_view()
                                                             : rest.substr(0, end);
}

}  // namespace stoker
