#pragma once

#include <cstdint>
#include <stoker/plugin.hpp>

#include "arithmetic.hpp"
#include "layout.hpp"

namespace mlp {

// The architecture and optimizer settings from the options, which both engines share.
class Hyperparameters {
 public:
  explicit Hyperparameters(const stoker::Context& context);

  double learning_rate(std::uint64_t step) const;
  bool classifies() const { return architecture.loss == Loss::cross_entropy; }

  Architecture architecture;
  float dropout;
  Rule rule;

 private:
  double peak_rate_;
  double final_rate_;
  bool cosine_;
  std::uint64_t warmup_steps_;
  std::uint64_t total_steps_;
};

}  // namespace mlp
