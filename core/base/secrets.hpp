#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"

namespace stoker {

// Texts that must not be shown or stored, whoever prints them.
class Secrets {
 public:
  // Those too short to be told from ordinary text are left out.
  void add(std::string secret);
  // The values of variables whose names say that they are secret, and passwords in any URL.
  void add_from_environment();

  void hide_in(std::string& text) const;
  void hide_in(Value& value) const;

  // How much of the end of `text` may be the start of a secret.
  std::size_t unfinished_length(std::string_view text) const;

 private:
  std::vector<std::string> secrets_;  // longest first
};

// What stands before the '@' of "https://user:password@host"; "" if there is nothing.
std::string_view credentials_in_url(std::string_view url);

}  // namespace stoker
