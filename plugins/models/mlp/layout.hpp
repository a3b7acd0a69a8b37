// The network's shape, and where its parameters lie in one flat array.
#pragma once

#include <cstddef>
#include <stoker/cpp/rng.hpp>
#include <vector>

namespace mlp {

enum class Loss { cross_entropy, mse };

struct Range {
  std::size_t first = 0;
  std::size_t count = 0;
};

// Divides `total` into `parts` nearly equal ranges, and returns the range number `part`.
Range share_of(std::size_t total, std::size_t part, std::size_t parts);

// Weights are [outputs, inputs], as in PyTorch.
struct Layer {
  std::size_t inputs;
  std::size_t outputs;
  std::size_t weights;
  std::size_t bias;
};

// A bucket is a group of layers whose gradients are all-reduced together, while earlier layers are
// still being computed. The last layer's bucket also has the summed loss, after the gradient.
struct Bucket {
  Range layers;
  Range numbers;
};

struct Architecture {
  std::vector<std::size_t> widths;  // the input's, then each layer's
  Loss loss = Loss::cross_entropy;

  std::vector<Layer> layers() const;
  std::size_t parameters() const;
  std::vector<float> initial_parameters(stoker::Rng rng) const;
  // Returns the buckets from the last layer to the first.
  std::vector<Bucket> buckets() const;
};

}  // namespace mlp
