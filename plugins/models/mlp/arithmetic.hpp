// The arithmetic on one number or row, which the CPU and devices share. nvcc compiles it too.
#pragma once

#include <stoker/abi/random.h>

#include <cmath>
#include <cstddef>
#include <cstdint>

namespace mlp {

inline constexpr float byte_scale = 1.0F / 255;

// A NaN stays a NaN.
STOKER_ANYWHERE inline float rectified(float value) { return value < 0 ? 0 : value; }

// Returns dropout's factor for a unit. `key` is the random stream of the unit's row and layer.
STOKER_ANYWHERE inline float dropout_factor(std::uint64_t key, std::size_t unit, float dropout) {
  const float draw = static_cast<float>(stoker_random_at(key, unit) >> 40U) * 0x1p-24F;
  return draw < dropout ? 0 : 1 / (1 - dropout);
}

// Backpropagates through ReLU and dropout. A unit that either has zeroed gets no gradient.
STOKER_ANYWHERE inline float masked(float gradient, float output, float scale) {
  const float scaled = gradient * scale;
  return output > 0 ? scaled : 0;
}

struct Score {
  double loss = 0;  // summed over rows
  double correct = 0;
};

// Both loss functions also write the gradient of row_weight * loss to `delta`.
STOKER_ANYWHERE inline Score squared_error(const float* outputs, const float* targets,
                                           std::size_t width, float row_weight, float* delta) {
  double sum = 0;
  for (std::size_t at = 0; at < width; ++at) {
    const float error = outputs[at] - targets[at];
    sum += static_cast<double>(error) * static_cast<double>(error);
    delta[at] = 2 * error * row_weight / static_cast<float>(width);
  }
  return {sum / static_cast<double>(width), 0};
}

STOKER_ANYWHERE inline Score cross_entropy(const float* outputs, std::size_t label,
                                           std::size_t width, float row_weight, float* delta) {
  std::size_t highest = 0;
  for (std::size_t at = 1; at < width; ++at) {
    highest = outputs[at] > outputs[highest] ? at : highest;
  }
  double sum = 0;
  for (std::size_t at = 0; at < width; ++at) {
    delta[at] = std::exp(outputs[at] - outputs[highest]);
    sum += static_cast<double>(delta[at]);
  }
  for (std::size_t at = 0; at < width; ++at) {
    delta[at] = (delta[at] / static_cast<float>(sum) - (at == label ? 1.0F : 0.0F)) * row_weight;
  }
  const double loss = std::log(sum) + static_cast<double>(outputs[highest] - outputs[label]);
  return {loss, highest == label && !std::isnan(loss) ? 1.0 : 0.0};
}

// One update's coefficients. SGD with momentum and AdamW are both as PyTorch defines them.
struct Update {
  float gradient_scale;
  float rate;
  float weight_decay;
  float momentum;
  float decay;  // what AdamW multiplies the weights by
  float beta1;
  float beta2;
  float rest1;  // 1 - beta, rounded after the subtraction
  float rest2;
  float step_size;
  float variance_scale;  // 1 / sqrt(bias correction)
  float epsilon;

  STOKER_ANYWHERE void adam(float& weight, float gradient, float& mean, float& variance) const {
    const float slope = gradient * gradient_scale;
    mean = beta1 * mean + rest1 * slope;
    variance = beta2 * variance + rest2 * slope * slope;
    weight = weight * decay - step_size * mean / (std::sqrt(variance) * variance_scale + epsilon);
  }

  STOKER_ANYWHERE void sgd(float& weight, float gradient, float& velocity) const {
    velocity = momentum * velocity + (gradient * gradient_scale + weight_decay * weight);
    weight -= rate * velocity;
  }
};

struct Rule {
  bool is_adam;
  double momentum;
  double beta1;
  double beta2;
  double epsilon;
  double weight_decay;
  double clip_norm;

  // `number` counts the updates from 1. It doesn't count skipped steps.
  STOKER_ANYWHERE Update update(std::int64_t number, double rate, double gradient_norm) const {
    const auto count = static_cast<double>(number);
    const bool clips = clip_norm > 0 && gradient_norm > clip_norm;
    return {clips ? static_cast<float>(clip_norm / gradient_norm) : 1,
            static_cast<float>(rate),
            static_cast<float>(weight_decay),
            static_cast<float>(momentum),
            static_cast<float>(1 - rate * weight_decay),
            static_cast<float>(beta1),
            static_cast<float>(beta2),
            static_cast<float>(1 - beta1),
            static_cast<float>(1 - beta2),
            static_cast<float>(rate / (1 - std::pow(beta1, count))),
            static_cast<float>(1 / std::sqrt(1 - std::pow(beta2, count))),
            static_cast<float>(epsilon)};
  }
};

}  // namespace mlp
