#include "network.hpp"

#include <cblas.h>

#include <algorithm>
#include <cmath>

#include "kernels.hpp"

namespace mlp {
namespace {

// C[m, n] = A * B, in row-major order, where each operand may be stored transposed.
void multiply(CBLAS_TRANSPOSE a_form, CBLAS_TRANSPOSE b_form, std::size_t m, std::size_t n,
              std::size_t k, const float* a, std::size_t a_stride, const float* b,
              std::size_t b_stride, float* c) {
  const auto narrow = [](std::size_t extent) { return static_cast<blasint>(extent); };
  cblas_sgemm(CblasRowMajor, a_form, b_form, narrow(m), narrow(n), narrow(k), 1, a,
              narrow(a_stride), b, narrow(b_stride), 0, c, narrow(n));
}

}  // namespace

Range share_of(std::size_t total, std::size_t part, std::size_t parts) {
  const std::size_t first = total * part / parts;
  return {first, total * (part + 1) / parts - first};
}

Network::Network(Architecture architecture, float dropout, stoker::Rng rng)
    : architecture_(std::move(architecture)),
      dropout_(dropout),
      activations_(architecture_.widths.size()),
      deltas_(architecture_.widths.size() - 1) {
  std::size_t end = 0;
  for (std::size_t number = 0; number < deltas_.size(); ++number) {
    const std::size_t inputs = architecture_.widths[number];
    const std::size_t outputs = architecture_.widths[number + 1];
    layers_.push_back({inputs, outputs, end, end + inputs * outputs});
    end += inputs * outputs + outputs;
  }
  parameters_.resize(end);
  gradient_.resize(end);
  for (const Layer& layer : layers_) {
    // Glorot's uniform weights; biases start at zero.
    const float bound = std::sqrt(6.0F / static_cast<float>(layer.inputs + layer.outputs));
    std::generate_n(parameters_.data() + layer.weights, layer.inputs * layer.outputs,
                    [&] { return (2 * rng.uniform() - 1) * bound; });
  }
}

void Network::begin_batch(std::size_t rows) {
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

void Network::drop_out(float* values, std::size_t count, stoker::Rng rng) const {
  const float scale = 1 / (1 - dropout_);
  for (std::size_t at = 0; at < count; ++at) {
    values[at] *= rng.uniform() < dropout_ ? 0 : scale;
  }
}

Score Network::forward(Range rows, std::span<const stoker::Rng> rngs) {
  for (std::size_t number = 0; number < layers_.size(); ++number) {
    const Layer& layer = layers_[number];
    const float* bias = parameters_.data() + layer.bias;
    float* outputs = activations_[number + 1].data();
    multiply(CblasNoTrans, CblasTrans, rows.count, layer.outputs, layer.inputs,
             activations_[number].data() + rows.first * layer.inputs, layer.inputs,
             parameters_.data() + layer.weights, layer.inputs,
             outputs + rows.first * layer.outputs);
    for (std::size_t row = rows.first; row < rows.first + rows.count; ++row) {
      if (&layer == &layers_.back()) {
        add_to(outputs + row * layer.outputs, bias, layer.outputs);
        continue;
      }
      add_bias_and_rectify(outputs + row * layer.outputs, bias, layer.outputs);
      if (dropout_ > 0 && !rngs.empty()) {
        drop_out(outputs + row * layer.outputs, layer.outputs, rngs[row].derive(number));
      }
    }
  }
  Score total;
  for (std::size_t row = rows.first; row < rows.first + rows.count; ++row) {
    const Score score = score_row(row);
    total = {total.loss + score.loss, total.correct + score.correct};
  }
  return total;
}

// Also leaves the loss's gradient in the last layer's deltas.
Score Network::score_row(std::size_t row) {
  const std::size_t width = architecture_.widths.back();
  const float* outputs = activations_.back().data() + row * width;
  float* delta = deltas_.back().data() + row * width;
  const float row_weight = 1 / static_cast<float>(rows_);
  double sum = 0;
  if (architecture_.loss == Loss::mse) {
    for (std::size_t at = 0; at < width; ++at) {
      const float error = outputs[at] - targets(row)[at];
      sum += static_cast<double>(error) * static_cast<double>(error);
      delta[at] = 2 * error * row_weight / static_cast<float>(width);
    }
    return {sum / static_cast<double>(width), 0};
  }

  const auto label = static_cast<std::size_t>(labels_[row]);
  const float* highest = std::max_element(outputs, outputs + width);
  for (std::size_t at = 0; at < width; ++at) {
    delta[at] = std::exp(outputs[at] - *highest);
    sum += static_cast<double>(delta[at]);
  }
  for (std::size_t at = 0; at < width; ++at) {
    delta[at] = (delta[at] / static_cast<float>(sum) - (at == label ? 1.0F : 0.0F)) * row_weight;
  }
  const double loss = std::log(sum) + static_cast<double>(*highest - outputs[label]);
  return {loss, highest == outputs + label && !std::isnan(loss) ? 1.0 : 0.0};
}

void Network::backward(Range rows) {
  for (std::size_t number = layers_.size() - 1; number > 0; --number) {
    const Layer& layer = layers_[number];
    float* below = deltas_[number - 1].data() + rows.first * layer.inputs;
    multiply(CblasNoTrans, CblasNoTrans, rows.count, layer.inputs, layer.outputs,
             deltas_[number].data() + rows.first * layer.outputs, layer.outputs,
             parameters_.data() + layer.weights, layer.inputs, below);
    mask_gradient(below, activations_[number].data() + rows.first * layer.inputs,
                  1 / (1 - dropout_), rows.count * layer.inputs);
  }
}

std::array<Range, 2> Network::ranges_of(const Layer& layer, std::size_t part, std::size_t parts) {
  const Range units = share_of(layer.outputs, part, parts);
  return {{{layer.weights + units.first * layer.inputs, units.count * layer.inputs},
           {layer.bias + units.first, units.count}}};
}

double Network::compute_gradient(std::size_t part, std::size_t parts) {
  double squares = 0;
  for (std::size_t number = 0; number < layers_.size(); ++number) {
    const Layer& layer = layers_[number];
    const auto [weights, bias] = ranges_of(layer, part, parts);
    const float* deltas = deltas_[number].data() + (bias.first - layer.bias);
    multiply(CblasTrans, CblasNoTrans, bias.count, layer.inputs, rows_, deltas, layer.outputs,
             activations_[number].data(), layer.inputs, gradient_.data() + weights.first);
    std::fill_n(gradient_.data() + bias.first, bias.count, 0.0F);
    for (std::size_t row = 0; row < rows_; ++row) {
      add_to(gradient_.data() + bias.first, deltas + row * layer.outputs, bias.count);
    }
    squares += sum_of_squares(gradient_.data() + weights.first, weights.count) +
               sum_of_squares(gradient_.data() + bias.first, bias.count);
  }
  return squares;
}

}  // namespace mlp
