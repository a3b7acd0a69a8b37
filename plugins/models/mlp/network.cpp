#include "network.hpp"

#include <algorithm>

#include "kernels.hpp"
#include "products.hpp"

namespace mlp {
Network::Network(Architecture architecture, float dropout, stoker::Rng rng)
    : architecture_(std::move(architecture)),
      dropout_(dropout),
      layers_(architecture_.layers()),
      activations_(architecture_.widths.size()),
      deltas_(layers_.size()) {
  const std::vector<float> initial = architecture_.initial_parameters(rng);
  parameters_.assign(initial.begin(), initial.end());
  gradient_.resize(initial.size() + 1);
}

void Network::begin_batch(std::size_t rows, std::size_t global_rows) {
  row_weight_ = 1 / static_cast<float>(global_rows);
  rows_ = rows;
  if (rows <= labels_.size()) {
    return;
  }
  for (std::size_t number = 0; number < activations_.size(); ++number) {
    activations_[number].resize(rows * architecture_.widths[number]);
  }
  for (std::size_t number = 0; number < deltas_.size(); ++number) {
    deltas_[number].resize(rows * layers_[number].outputs);
  }
  targets_.resize(architecture_.loss == Loss::mse ? rows * architecture_.widths.back() : 0);
  labels_.resize(rows);
}

void Network::drop_out(float* values, std::size_t count, std::uint64_t key) const {
  for (std::size_t at = 0; at < count; ++at) {
    values[at] *= dropout_factor(key, at, dropout_);
  }
}

void Network::forward(Range rows, std::span<const std::uint64_t> keys) {
  for (std::size_t number = 0; number < layers_.size(); ++number) {
    const Layer& layer = layers_[number];
    const float* bias = parameters_.data() + layer.bias;
    float* outputs = activations_[number + 1].data();
    multiply(rows.count, layer.outputs, layer.inputs,
             {activations_[number].data() + rows.first * layer.inputs, layer.inputs},
             {parameters_.data() + layer.weights, layer.inputs, true},
             outputs + rows.first * layer.outputs);
    for (std::size_t row = rows.first; row < rows.first + rows.count; ++row) {
      if (&layer == &layers_.back()) {
        add_to(outputs + row * layer.outputs, bias, layer.outputs);
        continue;
      }
      add_bias_and_rectify(outputs + row * layer.outputs, bias, layer.outputs);
      if (dropout_ > 0 && !keys.empty()) {
        drop_out(outputs + row * layer.outputs, layer.outputs,
                 stoker_random_derive(keys[row], number));
      }
    }
  }
}

// Also leaves the loss's gradient in the last layer's deltas.
Score Network::score(Range rows) {
  const std::size_t width = architecture_.widths.back();
  Score total;
  for (std::size_t row = rows.first; row < rows.first + rows.count; ++row) {
    const float* outputs = activations_.back().data() + row * width;
    float* delta = deltas_.back().data() + row * width;
    const Score score = architecture_.loss == Loss::mse
                            ? squared_error(outputs, targets(row), width, row_weight_, delta)
                            : cross_entropy(outputs, static_cast<std::size_t>(labels_[row]), width,
                                            row_weight_, delta);
    total = {total.loss + score.loss, total.correct + score.correct};
  }
  return total;
}

void Network::backward(Range rows) {
  for (std::size_t number = layers_.size() - 1; number > 0; --number) {
    const Layer& layer = layers_[number];
    float* below = deltas_[number - 1].data() + rows.first * layer.inputs;
    multiply(rows.count, layer.inputs, layer.outputs,
             {deltas_[number].data() + rows.first * layer.outputs, layer.outputs},
             {parameters_.data() + layer.weights, layer.inputs}, below);
    mask_gradient(below, activations_[number].data() + rows.first * layer.inputs,
                  1 / (1 - dropout_), rows.count * layer.inputs);
  }
}

std::array<Range, 2> Network::ranges_of(const Layer& layer, std::size_t part, std::size_t parts) {
  const Range units = share_of(layer.outputs, part, parts);
  return {{{layer.weights + units.first * layer.inputs, units.count * layer.inputs},
           {layer.bias + units.first, units.count}}};
}

void Network::compute_gradient(std::size_t layer, std::size_t part, std::size_t parts) {
  const Layer& shape = layers_[layer];
  const auto [weights, bias] = ranges_of(shape, part, parts);
  std::fill_n(gradient_.data() + bias.first, bias.count, 0.0F);
  if (rows_ == 0) {
    std::fill_n(gradient_.data() + weights.first, weights.count, 0.0F);
    return;
  }
  const float* deltas = deltas_[layer].data() + (bias.first - shape.bias);
  multiply(bias.count, shape.inputs, rows_, {deltas, shape.outputs, true},
           {activations_[layer].data(), shape.inputs}, gradient_.data() + weights.first);
  for (std::size_t row = 0; row < rows_; ++row) {
    add_to(gradient_.data() + bias.first, deltas + row * shape.outputs, bias.count);
  }
}

double Network::squares_of_gradient(std::size_t layer, std::size_t part, std::size_t parts) const {
  const auto [weights, bias] = ranges_of(layers_[layer], part, parts);
  return sum_of_squares(gradient_.data() + weights.first, weights.count) +
         sum_of_squares(gradient_.data() + bias.first, bias.count);
}

}  // namespace mlp
