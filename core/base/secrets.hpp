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

  void add_from_environment();

  void hide_in(std::string& text) const;
  void hide_in_record(Value& record) const;

  // For text that comes in pieces. An end that may be the start of a secret waits in `withheld`.
  std::string hide_in_piece(std::string_view piece, std::string& withheld, bool is_last) const;

 private:
  std::size_t unfinished_length(std::string_view text) const;

  std::vector<std::string> secrets_;  // longest first
};

struct SecretVariable {
  std::string name;
  std::string value;
};

// Those whose names say so, and those that hold a URL with a password.
std::vector<SecretVariable> secret_variables();

// What stands before the '@' of "https://user:password@host"; "" if there is nothing.
std::string_view credentials_in_url(std::string_view url, bool may_lack_scheme = false);

}  // namespace stoker
