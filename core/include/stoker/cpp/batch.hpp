// A view of a batch, valid during the call that it is passed to.
#pragma once

#include <cstdint>
#include <span>
#include <stoker/cpp/error.hpp>
#include <stoker/cpp/rng.hpp>
#include <stoker/cpp/tensor.hpp>
#include <string>
#include <string_view>

namespace stoker {

class Column {
 public:
  explicit Column(const stoker_column* raw) : raw_(raw) {}

  // The tensor is on the run's device.
  const DLTensor& tensor() const { return *raw_->values; }

  const void* host_data() const { return raw_->host_values; }

  // Returns all rows, end to end, in host memory.
  template <class T>
  std::span<const T> values() const {
    if (!same_dtype(tensor().dtype, dtype_of<T>)) {
      throw BadInput(std::string("the field '") + raw_->name +
                     "' has another element type than the plugin reads");
    }
    return {static_cast<const T*>(host_data()), element_count(shape_of(tensor()))};
  }

  // row_shape() and row() include any padding.
  ShapeView row_shape(std::size_t row) const {
    const auto axes = static_cast<std::size_t>(raw_->sample_ndim);
    return raw_->shapes == nullptr ? shape_of(tensor()).subspan(1)
                                   : ShapeView(raw_->shapes + row * axes, axes);
  }

  template <class T>
  std::span<const T> row(std::size_t row) const {
    const std::size_t count = element_count(row_shape(row));
    const std::size_t first =
        raw_->offsets == nullptr ? row * count : static_cast<std::size_t>(raw_->offsets[row]);
    return values<T>().subspan(first, count);
  }

  const stoker_column* raw() const { return raw_; }

 private:
  const stoker_column* raw_;
};

class Batch {
 public:
  explicit Batch(const stoker_batch* raw) : raw_(raw) {}

  const stoker_set& set() const { return *raw_->set; }
  bool training() const { return std::string_view(set().name) == "train"; }
  std::uint64_t step() const { return raw_->clock->step; }
  std::uint64_t epoch() const { return raw_->clock->epoch; }
  std::size_t rows() const { return raw_->rows; }
  std::size_t global_rows() const { return raw_->global_rows; }
  std::span<const std::uint64_t> indices() const { return {raw_->indices, rows()}; }

  // Returns a row's generator, which doesn't depend on batching, or on the ranks and threads.
  Rng rng(std::size_t row) const { return Rng(raw_->random_key).derive(raw_->positions[row]); }

  Column column(std::string_view name) const {
    for (const stoker_column* found : std::span(raw_->columns, raw_->column_count)) {
      if (name == found->name) {
        return Column(found);
      }
    }
    std::string text =
        std::string("data.") + set().name + " has no field '" + std::string(name) + "'";
    for (std::size_t at = 0; at < raw_->column_count; ++at) {
      text += std::string(at == 0 ? "; it has " : ", ") + raw_->columns[at]->name;
    }
    throw BadInput(text);
  }

  const stoker_batch* raw() const { return raw_; }

 private:
  const stoker_batch* raw_;
};

}  // namespace stoker
