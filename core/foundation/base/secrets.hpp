#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "foundation/base/value.hpp"

namespace stoker {

// Holds the texts that must not be shown or stored, whoever prints them.
class Secrets {
 public:
  // Adds a secret and its escaped forms. Ignores a secret that is shorter than `shortest_secret`.
  void add(std::string_view secret);

  void add_from_environment();

  void hide_in(std::string& text) const;
  void hide_in_record(Value& record) const;

  // Hides secrets in streamed text. A suffix that may begin a secret is held back in `withheld`.
  std::string hide_in_piece(std::string_view piece, std::string& withheld, bool is_last) const;

 private:
  std::size_t unfinished_length(std::string_view text) const;

  std::vector<std::string> secrets_;  // longest first
};

// Escapes text as JSON does between quotes, which is also close to how Python prints it.
std::string json_escaped(std::string_view text);
std::string percent_encoded(std::string_view text);

}  // namespace stoker
