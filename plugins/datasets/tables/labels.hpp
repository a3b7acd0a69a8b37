// A column of labels: class names, class numbers, or values to predict.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <stoker/plugin.hpp>
#include <string>
#include <vector>

#include "common/fingerprint.hpp"
#include "common/index.hpp"

namespace datasets {

struct LabelRules {
  std::string kind = "auto";  // or "names", "classes", "values"
  std::vector<std::string> names{};

  static stoker::OptionList options();
  // An evaluation set's labels are of the training set's kind.
  static LabelRules of(const stoker::Context& context);

  bool is_missing(std::string_view cell) const;
};

// Holds the values of the field y.
struct LabelSet {
  std::int64_t classes = 0;
  std::vector<std::string> names{};
  std::vector<std::int64_t> numbers{};
  std::vector<float> values{};  // replace `numbers` if there are no classes

  void write_to(IndexWriter& index) const;
};

class StoredLabels {
 public:
  explicit StoredLabels(Index& index);

  stoker::Field field(const std::string& source) const;
  void write(std::uint64_t index, stoker::Sample out, std::size_t field) const;
  void add_to(Fingerprint& fingerprint) const;
  // Returns the label as stoker_dataset_api.labels defines it.
  std::int64_t class_of(std::uint64_t index) const;

 private:
  std::int64_t classes_ = 0;
  Texts names_;
  std::span<const std::int64_t> numbers_;
  std::span<const float> values_;
};

// Collects a column's cells, since the kind of the labels is known only once all have been seen.
class LabelColumn {
 public:
  // `file` must outlive this object, since cells that point into it are not copied.
  explicit LabelColumn(std::string_view file) : file_(file) {}

  void add(std::string_view cell, std::uint64_t row);

  using ReadNumber = std::function<std::optional<double>(std::string_view cell, std::uint64_t row)>;
  using PlaceOf = std::function<std::string(std::uint64_t row)>;
  LabelSet interpret(const LabelRules& rules, const ReadNumber& read,
                     const PlaceOf& place_of) const;

 private:
  struct Cell {
    const char* start;
    std::uint32_t length;
    std::uint32_t row;

    std::string_view text() const { return {start, length}; }
  };

  bool holds_names(const PlaceOf& place_of) const;
  LabelSet as_names(const LabelRules& rules, const PlaceOf& place_of) const;

  std::string_view file_;
  std::deque<Cell> cells_;
  std::deque<std::string> copies_;
};

}  // namespace datasets
