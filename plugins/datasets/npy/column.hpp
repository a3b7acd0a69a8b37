// Presents an array as a field, with one row for each sample.
#pragma once

#include "npy/source.hpp"

namespace datasets {

class ArrayColumn {
 public:
  ArrayColumn(const stoker::Context& context, const std::string& name, const std::string& written);

  const ArraySource& source() const { return source_; }
  const stoker::Field& field() const { return field_; }

  void read(std::uint64_t index, std::byte* to) const;

 private:
  void count_label_classes(const stoker::Context& context);
  void number_names(const stoker::Context& context);

  ArraySource source_;
  stoker::Field field_;
  std::span<const std::int64_t> numbers_;  // class numbers, if the array holds strings
  mutable const std::byte* last_target_ = nullptr;
};

}  // namespace datasets
