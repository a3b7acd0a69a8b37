#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "arithmetic.hpp"
#include "floats.hpp"
#include "layout.hpp"

namespace mlp {

// Linear layers with rectifiers and dropout between them, and the loss. Different threads may work
// on different rows at once, and then on different parts of the gradient.
class Network {
 public:
  Network(Architecture architecture, float dropout, stoker::Rng rng);

  const Architecture& architecture() const { return architecture_; }
  const std::vector<Layer>& layers() const { return layers_; }
  std::span<float> parameters() { return parameters_; }
  // The gradient has one extra element at its end, for the summed loss.
  std::span<float> gradient() { return gradient_; }

  // The caller then fills in each row's input, and its label or its targets.
  void begin_batch(std::size_t rows, std::size_t global_rows);
  float* inputs(std::size_t row) {
    return activations_[0].data() + row * architecture_.widths.front();
  }
  float* targets(std::size_t row) { return targets_.data() + row * architecture_.widths.back(); }
  std::span<std::int64_t> labels() { return labels_; }

  // Dropout applies if `keys` has a random stream for each row of the batch.
  void forward(Range rows, std::span<const std::uint64_t> keys);
  const float* outputs() const { return activations_.back().data(); }
  Score score(Range rows);
  // Backpropagates the mean loss over the batch of all ranks.
  void backward(Range rows);

  // Call this once backward() has run on all rows.
  void compute_gradient(std::size_t layer, std::size_t part, std::size_t parts);
  double squares_of_gradient(std::size_t layer, std::size_t part, std::size_t parts) const;
  // Returns the ranges of the flat array that hold one part of a layer's weights and bias.
  static std::array<Range, 2> ranges_of(const Layer& layer, std::size_t part, std::size_t parts);

 private:
  void drop_out(float* values, std::size_t count, std::uint64_t key) const;

  Architecture architecture_;
  float dropout_;
  std::vector<Layer> layers_;
  Floats parameters_;
  Floats gradient_;
  std::size_t rows_ = 0;
  float row_weight_ = 0;
  std::vector<Floats> activations_;  // the input, then each layer's output
  std::vector<Floats> deltas_;       // by layer: the loss's gradient at its outputs
  Floats targets_;
  std::vector<std::int64_t> labels_;
};

}  // namespace mlp
