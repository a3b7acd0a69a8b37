#include "base/secrets.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

namespace stoker {

void Secrets::add(std::string secret) {
  constexpr std::size_t shortest = 6;
  if (secret.size() >= shortest && std::ranges::count(secrets_, secret) == 0) {
    secrets_.push_back(std::move(secret));
    std::ranges::sort(secrets_, std::greater(), &std::string::size);
  }
}

void Secrets::add_from_environment() {
  constexpr std::array endings{"_TOKEN",      "_PASSWORD", "_SECRET",     "_SECRET_KEY",
                               "_ACCESS_KEY", "_API_KEY",  "_WEBHOOK_URL"};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    const std::string_view value = text.substr(std::min(name.size() + 1, text.size()));
    const bool is_secret =
        std::ranges::any_of(endings, [&](const char* ending) { return name.ends_with(ending); });
    add(std::string(is_secret ? value : credentials_in_url(value)));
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

void Secrets::hide_in(Value& value) const {
  // Only free text: a password that happens to be "training" must not spoil a record's type.
  for (const char* key : {"text", "reason", "verdict", "problem"}) {
    if (value[key].is(Value::Type::text)) {
      std::string text = value[key].text();
      hide_in(text);
      value.set(key, std::move(text));
    }
  }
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

std::string_view credentials_in_url(std::string_view url) {
  const std::size_t start = url.find("://");
  if (start == std::string_view::npos) {
    return {};
  }
  std::string_view authority = url.substr(start + 3);
  authority = authority.substr(0, authority.find_first_of("/?#"));
  const std::size_t end = authority.rfind('@');
  return end == std::string_view::npos ? std::string_view() : authority.substr(0, end);
}

}  // namespace stoker
