#pragma once

#include <cstdint>
#include <vector>

#include "host/plugin/dataset.hpp"

namespace stoker::data {

// Throws if an evaluation set's class numbers may not mean what the training set's do, and can't be
// renumbered.
void check_class_names(plugin::Dataset& dataset, const plugin::SetInfo& training);

// Gives an evaluation set's named classes the training set's numbers.
class ClassNumbers {
 public:
  // Updates `field`'s classes. Throws, blaming the dataset, if `trained` lacks one of them.
  ClassNumbers(plugin::FieldInfo& field, const plugin::FieldInfo& trained,
               const plugin::Instance& dataset);

  // Says whether `field` has named classes that are numbered differently from `trained`'s.
  static bool are_needed(const plugin::FieldInfo& field, const plugin::FieldInfo& trained);

  // Values that are no class's number, such as a loss's ignore_index, stay unchanged.
  void renumber(void* values, std::uint64_t rows) const;

 private:
  std::vector<std::int64_t> numbers_;
  std::uint64_t labels_in_row_;
};

}  // namespace stoker::data
