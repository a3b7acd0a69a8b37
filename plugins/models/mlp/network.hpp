#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <stoker/cpp/rng.hpp>
#include <vector>

namespace mlp {

enum class Loss { cross_entropy, mse };

struct Architecture {
  std::vector<std::size_t> widths;  // the input's, then each layer's
  Loss loss = Loss::cross_entropy;
};

struct Range {
  std::size_t first = 0;
  std::size_t count = 0;
};

// Part `part` of `parts` nearly equal ones.
Range share_of(std::size_t total, std::size_t part, std::size_t parts);

// Where a layer's parameters lie in the flat array. Weights are [outputs, inputs], as in PyTorch.
struct Layer {
  std::size_t inputs;
  std::size_t outputs;
  std::size_t weights;
  std::size_t bias;
};

struct Score {
  double loss = 0;  // summed over rows
  double correct = 0;
};

// Linear layers with rectifiers and dropout between them, and the loss. Different threads may work
// on different rows at once, and then on different parts of the gradient.
class Network {
 public:
  Network(Architecture architecture, float dropout, stoker::Rng rng);

  const Architecture& architecture() const { return architecture_; }
  const std::vector<Layer>& layers() const { return layers_; }
  std::span<float> parameters() { return parameters_; }
  std::span<const float> gradient() const { return gradient_; }

  // The caller then fills in each row's input, and its label or its targets.
  void begin_batch(std::size_t rows);
  float* inputs(std::size_t row) {
    return activations_[0].data() + row * architecture_.widths.front();
  }
  float* targets(std::size_t row) { return targets_.data() + row * architecture_.widths.back(); }
  std::span<std::int64_t> labels() { return labels_; }

  // Dropout applies if `rngs` has a stream for each row of the batch.
  Score forward(Range rows, std::span<const stoker::Rng> rngs);
  // For the mean loss over the batch.
  void backward(Range rows);

  // Once all rows are through backward(). Returns the part's sum of squares.
  double compute_gradient(std::size_t part, std::size_t parts);
  // The ranges of the flat array that make up a part of one layer.
  static std::array<Range, 2> ranges_of(const Layer& layer, std::size_t part, std::size_t parts);

 private:
  void drop_out(float* values, std::size_t count, stoker::Rng rng) const;
  Score score_row(std::size_t row);

  Architecture architecture_;
  float dropout_;
  std::vector<Layer> layers_;
  std::vector<float> parameters_;
  std::vector<float> gradient_;
  std::size_t rows_ = 0;
  std::vector<std::vector<float>> activations_;  // by width
  std::vector<std::vector<float>> deltas_;       // by layer: the loss's gradient at its outputs
  std::vector<float> targets_;
  std::vector<std::int64_t> labels_;
};

}  // namespace mlp
