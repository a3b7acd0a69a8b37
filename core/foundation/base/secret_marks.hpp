// Data that a run must read back, such as a plugin's state, is stored with marks for its secrets. A
// mark names the secret's key or variable, so a rotated secret takes the place of the old value.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "foundation/base/secret_rules.hpp"
#include "foundation/base/value.hpp"

namespace stoker {

// A Python plugin's state keeps its strings in the byte tensor of this name.
inline constexpr std::string_view state_tree_name = "json";

class SecretMarks {
 public:
  // `secrets` is a table of texts by name, or null.
  explicit SecretMarks(const Value& secrets);

  std::string mark(std::string text) const;
  // Replaces marks with their secrets. The mark of an unknown secret stays in the text.
  std::string restore(std::string text) const;

  // Returns the secret's name from the first mark in `text`, or "" if there is no mark.
  static std::string first_name_in(std::string_view text);

 private:
  struct Mark {
    std::string text;
    std::string secret;
  };

  std::vector<Mark> marks_;  // the longest secret comes first
};

}  // namespace stoker
