#include "csv/schema.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace datasets {
namespace {

constexpr std::string_view prefix = "csv:";

}  // namespace

Schema Schema::from_json(std::string_view text) {
  if (!text.starts_with(prefix)) {
    return {};
  }
  const auto json = nlohmann::json::parse(text.substr(prefix.size()));
  Schema schema{.is_one_hot = json.at("one_hot")};
  for (const auto& column : json.at("columns")) {
    schema.columns.push_back({column.at("name"),
                              column.value("categories", std::vector<std::string>()),
                              column.value("mean", 0.0), column.value("std", 1.0)});
  }
  return schema;
}

std::string Schema::to_json() const {
  nlohmann::json json{{"one_hot", is_one_hot}, {"columns", nlohmann::json::array()}};
  for (const auto& [name, categories, mean, deviation] : columns) {
    json["columns"].push_back(
        categories.empty() ? nlohmann::json{{"name", name}, {"mean", mean}, {"std", deviation}}
                           : nlohmann::json{{"name", name}, {"categories", categories}});
  }
  return std::string(prefix) + json.dump();
}

std::vector<std::string> Schema::element_names() const {
  std::vector<std::string> names;
  for (const FeatureColumn& column : columns) {
    if (column.categories.empty() || !is_one_hot) {
      names.push_back(column.name);
      continue;
    }
    for (const std::string& category : column.categories) {
      names.push_back(column.name + "=" + category);
    }
  }
  return names;
}

void Schema::encode(std::span<const float> row, std::span<float> x) const {
  std::ranges::fill(x, 0.0F);
  std::size_t element = 0;
  for (std::size_t at = 0; at < columns.size(); ++at) {
    const FeatureColumn& column = columns[at];
    if (column.categories.empty() || !is_one_hot) {
      x[element++] = static_cast<float>((row[at] - column.mean) / column.deviation);
      continue;
    }
    if (const auto number = static_cast<std::size_t>(row[at]); number < column.categories.size()) {
      x[element + number] = 1;
    }
    element += column.categories.size();
  }
}

}  // namespace datasets
