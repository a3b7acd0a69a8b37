// What a step gets, and what it returns.
#pragma once

#include <optional>
#include <stoker/torch/tensors.hpp>
#include <string>
#include <vector>

namespace stoker {

// A mean, and the number of things that it is the mean of. By default those are the batch's rows.
struct Loss {
  Loss(torch::Tensor value) : mean(std::move(value)) {}
  template <class Count>
  requires std::is_arithmetic_v<Count> Loss(torch::Tensor value, Count count)
      : mean(std::move(value)), weight(static_cast<double>(count)) {}
  Loss(torch::Tensor value, const torch::Tensor& count)
      : Loss(std::move(value), count.item<double>()) {}

  torch::Tensor mean;
  std::optional<double> weight;
};

// Each output has a name, and a tensor with one row for each of the batch's. Put the main one
// first.
using Predictions = std::vector<std::pair<std::string, torch::Tensor>>;

namespace libtorch {

struct Metric {
  std::string name;
  torch::Tensor mean;
  double weight;
};

}  // namespace libtorch

// This rank's rows of a batch, or one micro-batch of them. It has at least one row.
class TorchBatch {
 public:
  TorchBatch(Batch whole, std::size_t first, std::size_t rows, torch::Device device,
             std::vector<libtorch::Metric>& metrics)
      : whole_(whole), first_(first), rows_(rows), device_(device), metrics_(&metrics) {}

  std::int64_t rows() const { return static_cast<std::int64_t>(rows_); }
  const Batch& whole() const { return whole_; }

  // The tensor is the batch's own memory. Don't write to it, and clone it to keep it past the step.
  torch::Tensor operator[](std::string_view field) const {
    const Column column = whole_.column(field);
    if (column.raw()->offsets != nullptr) {
      throw BadInput("the rows of the field '" + std::string(field) +
                     "' differ in shape; set data.pad, or read it with ragged()");
    }
    return values_of(column).narrow(0, static_cast<std::int64_t>(first_), rows());
  }

  // Returns a tensor for each row.
  std::vector<torch::Tensor> ragged(std::string_view field) const {
    const Column column = whole_.column(field);
    const std::int64_t* offsets = column.raw()->offsets;
    if (offsets == nullptr) {
      return (*this)[field].unbind();
    }
    const torch::Tensor values = values_of(column);
    std::vector<torch::Tensor> tensors;
    for (std::size_t row = first_; row < first_ + rows_; ++row) {
      const ShapeView shape = column.row_shape(row);
      tensors.push_back(
          values.slice(0, offsets[row], offsets[row + 1]).view({shape.data(), shape.size()}));
    }
    return tensors;
  }

  // Reports a metric under the set's name. A tensor of several elements counts as their mean.
  void log(std::string name, const torch::Tensor& value, std::optional<double> weight = {}) const {
    if (name == "loss" || name == "lr" || name == "grad_norm") {
      throw BadInput("Stoker itself reports the metric '" + name + "'; log yours by another name");
    }
    const torch::Tensor mean =
        value.dim() == 0 ? value.detach() : value.detach().mean(torch::kFloat64);
    metrics_->push_back({std::move(name), mean, weight.value_or(static_cast<double>(rows_))});
  }

 private:
  torch::Tensor values_of(Column column) const {
    const DLTensor& values = column.tensor();
    const ShapeView shape = shape_of(values);
    const torch::Device device = values.device.device_type == kDLCPU ? torch::kCPU : device_;
    const auto options = torch::dtype(libtorch::scalar_type_of(values.dtype)).device(device);
    return at::for_blob(data_of(values), {shape.data(), shape.size()})
        .options(options)
        .target_device(device)
        .make_tensor();
  }

  Batch whole_;
  std::size_t first_;
  std::size_t rows_;
  torch::Device device_;
  std::vector<libtorch::Metric>* metrics_;
};

}  // namespace stoker
