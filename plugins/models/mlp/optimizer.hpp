#pragma once

#include <cstdint>
#include <span>
#include <stoker/plugin.hpp>
#include <vector>

#include "kernels.hpp"
#include "network.hpp"

namespace mlp {

// SGD with momentum, or AdamW, both as PyTorch defines them; with the schedule and clipping.
class Optimizer {
 public:
  Optimizer(const stoker::Options& options, std::uint64_t total_steps, std::size_t parameters);

  double learning_rate(std::uint64_t step) const;

  void begin_update(std::uint64_t step, double gradient_norm);
  // Different threads may update different ranges at once.
  void update(Range range, std::span<float> parameters, std::span<const float> gradient);

  void save(const stoker::StateWriter& writer) const;
  void load(const stoker::StateReader& reader);

 private:
  bool adam_;
  double peak_rate_;
  double final_rate_;
  bool cosine_;
  std::uint64_t warmup_steps_;
  std::uint64_t total_steps_;
  double momentum_;
  double beta1_;
  double beta2_;
  double epsilon_;
  double weight_decay_;
  double clip_norm_;

  std::int64_t updates_ = 0;  // fewer than the steps if some were skipped
  std::vector<float> mean_;   // for SGD, the velocity
  std::vector<float> variance_;
  AdamStep adam_step_{};
  SgdStep sgd_step_{};
};

}  // namespace mlp
