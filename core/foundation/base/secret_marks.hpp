// What a run must get back, such as a plugin's state, is stored with marks in place of secrets. A
// mark names its secret's key or variable, so a rotated secret takes the place of the old one.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "foundation/base/secret_rules.hpp"
#include "foundation/base/value.hpp"

namespace stoker {

// Python's state keeps its texts in the byte tensor of this name.
inline constexpr std::string_view state_tree_name = "json";

class SecretMarks {
 public:
  // `secrets` is a table of texts by name, or null.
  explicit SecretMarks(const Value& secrets);

  std::string mark(std::string text) const;
  // A mark stays if its secret is unknown.
  std::string restore(std::string text) const;

  // The name in the first mark that the text holds; "" if it holds none.
  static std::string first_name_in(std::string_view text);

 private:
  struct Mark {
    std::string text;
    std::string secret;
  };

  std::vector<Mark> marks_;  // the longest secret comes first
};

}  // namespace stoker
