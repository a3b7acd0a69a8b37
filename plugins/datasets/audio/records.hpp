// A manifest's entries, whatever its form: a table, JSON lines, a JSON array, or SpeechBrain's
// JSON object by ID.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tables/numbers.hpp"

namespace datasets {

class Records {
 public:
  // A table's header must have one of `path_keys`.
  Records(std::string_view text, const std::vector<std::string>& path_keys);

  void for_each(const std::function<void()>& visit);

  // These functions read the current entry. Keys ignore case, and "wav.file" is a nested key.
  std::optional<std::string_view> find(std::string_view key) const;
  // Returns nothing if the value is absent or empty. Throws unless it is a number >= 0.
  std::optional<double> amount(std::string_view key);
  const std::vector<std::string>& keys() const { return keys_; }
  std::uint64_t number() const { return number_; }

  // Returns "row 7", "line 7" or "entry 7".
  std::string place(std::uint64_t number) const;
  std::optional<double> read_number(std::string_view cell, std::uint64_t number,
                                    std::string_view key);

 private:
  void walk(std::string_view json, std::size_t depth, const std::function<void()>& visit);

  std::string_view text_;
  bool has_lines_ = false;
  std::optional<Table> table_;
  std::optional<Numbers> numbers_;
  std::uint64_t number_ = 0;
  std::vector<std::string> keys_;  // in lower case
  std::vector<std::string> json_values_;
  const Rows* row_ = nullptr;
};

}  // namespace datasets
