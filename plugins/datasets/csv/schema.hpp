// A schema says how a table's columns become x. It comes from the training set; the run stores it.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace datasets {

struct FeatureColumn {
  std::string name;
  std::vector<std::string> categories{};  // They are sorted. A column of numbers has none.
  double mean = 0;
  double deviation = 1;
};

// A table of numbers that are used as they are has a schema without columns.
struct Schema {
  std::vector<FeatureColumn> columns{};
  bool is_one_hot = true;

  // Gives no columns for a text that `to_json` didn't write, such as another plugin's result.
  static Schema from_json(std::string_view text);
  std::string to_json() const;

  // Names the elements of x, as "age" and "sex=male".
  std::vector<std::string> element_names() const;

  // `row` has a number for each column. A category's number is its index in `categories`, or
  // categories.size() if it is missing or unknown.
  void encode(std::span<const float> row, std::span<float> x) const;
};

}  // namespace datasets
