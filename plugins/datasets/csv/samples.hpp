// Reads a table's rows as features and a label.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "csv/schema.hpp"
#include "tables/labels.hpp"

namespace datasets {

struct CsvRules {
  std::string label;
  LabelRules labels{};
  std::vector<std::string> features{};  // if empty, all but the label and the ignored columns
  std::vector<std::string> ignored{};
  std::string missing = "fail";  // or "drop", or "fill"
  float filling = 0;
  char separator = 0;  // separator and decimal are 0 unless the user has set them
  char decimal = 0;
  bool has_header = true;
  bool may_lack_labels = false;
  Schema schema{};  // If it has columns, there is one for each feature.

  // These two options determine a training set's schema.
  std::vector<std::string> categories{};
  std::optional<bool> standardises{};

  // Sets `schema`. Its columns become the features, unless `features` lists them already.
  void use(const Schema& trained);
};

struct CsvContents {
  std::vector<std::string> features;
  std::optional<LabelSet> labels;
  std::vector<std::string> notes;  // describe what was left out or filled in
  std::vector<std::string> warnings;
};

struct SchemaFindings {
  Schema schema;
  std::string warning;  // It lists the columns that are left out, if there are any.
};

SchemaFindings infer_schema(std::string_view text, CsvRules rules,
                            const std::function<void()>& progress);

// `row` has the form that Schema::encode takes.
using TakeFeatures = std::function<void(std::span<const float> row)>;

CsvContents read_samples(std::string_view text, const CsvRules& rules, const TakeFeatures& take);

}  // namespace datasets
