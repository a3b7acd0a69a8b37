#include "foundation/base/secrets.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "foundation/base/json.hpp"
#include "foundation/base/secret_rules.hpp"
#include "foundation/base/text.hpp"

namespace stoker {
namespace {

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    unsigned char byte = 0;
    const bool is_escape =
        text[at] == '%' && at + 2 < text.size() &&
        std::from_chars(&text[at + 1], &text[at + 2] + 1, byte, 16).ptr == &text[at + 2] + 1;
    decoded += is_escape ? static_cast<char>(byte) : text[at];
    at += is_escape ? 2 : 0;
  }
  return decoded;
}

}  // namespace

void Secrets::add(std::string_view secret) {
  if (secret.size() < shortest_secret) {
    return;
  }
  for (const std::string& form : {std::string(secret), json_escaped(secret),
                                  percent_encoded(secret), percent_decoded(secret)}) {
    const auto same_size =
        std::ranges::equal_range(secrets_, form.size(), std::greater(), &std::string::size);
    if (form.size() >= shortest_secret && std::ranges::count(same_size, form) == 0) {
      secrets_.insert(same_size.end(), form);
    }
  }
}

void Secrets::add_from_environment() {
  for (const auto& [name, value] : secret_variables()) {
    if (is_secret_variable(name, value)) {
      add(value);
    }
    for (const TextSpan& span : secrets_in(value)) {
      add(span.of(value));
    }
  }
}

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    const bool is_plain =
        std::isalnum(byte) != 0 || std::string_view("-._~").find(character) != std::string::npos;
    encoded += is_plain ? std::string{character} : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

std::string json_escaped(std::string_view text) {
  const std::string quoted = to_json(text);
  return quoted.substr(1, quoted.size() - 2);
}

void Secrets::hide_in(std::string& text) const {
  for (const std::string& secret : secrets_) {
    replace_all(text, secret, secret_mask);
  }
}

void Secrets::hide_in_record(Value& record) const {
  // Only free text is masked, so that a password such as "training" can't spoil a record's type.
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

}  // namespace stoker
