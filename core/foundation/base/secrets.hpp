#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "foundation/base/value.hpp"

namespace stoker {

// Texts that must not be shown or stored, whoever prints them.
class Secrets {
 public:
  // It is hidden in its escaped forms too, unless it is too short to be told from ordinary text.
  void add(std::string_view secret);

  void add_from_environment();

  void hide_in(std::string& text) const;
  void hide_in_record(Value& record) const;

  // For text that comes in pieces. An end that may be the start of a secret waits in `withheld`.
  std::string hide_in_piece(std::string_view piece, std::string& withheld, bool is_last) const;

 private:
  std::size_t unfinished_length(std::string_view text) const;

  std::vector<std::string> secrets_;  // longest first
};

// The text as JSON writes it between quotes, and much as Python prints it.
std::string json_escaped(std::string_view text);
std::string percent_encoded(std::string_view text);

}  // namespace stoker
