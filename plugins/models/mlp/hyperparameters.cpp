#include "hyperparameters.hpp"

#include <cmath>
#include <numbers>

#include "fit.hpp"

namespace mlp {
namespace {

Rule rule_of(const stoker::Options& options) {
  const bool is_adam = options.get<std::string>("optimizer") == "adamw";
  return {.is_adam = is_adam,
          .momentum = options.get<double>("momentum"),
          .beta1 = options.get<double>("beta1"),
          .beta2 = options.get<double>("beta2"),
          .epsilon = options.get<double>("eps"),
          .weight_decay = options.get("weight_decay", is_adam ? 0.01 : 0.0),
          .clip_norm = options.get<double>("clip_norm")};
}

}  // namespace

Hyperparameters::Hyperparameters(const stoker::Context& context)
    : architecture(fit_architecture(context)),
      dropout(context.options.get<float>("dropout")),
      rule(rule_of(context.options)),
      peak_rate_(context.options.get<double>("lr")),
      final_rate_(context.options.get<double>("min_lr")),
      cosine_(context.options.get<std::string>("schedule") == "cosine"),
      warmup_steps_(context.options.get<std::uint64_t>("warmup_steps")),
      total_steps_(context.run->total_steps) {}

double Hyperparameters::learning_rate(std::uint64_t step) const {
  if (step <= warmup_steps_) {
    return peak_rate_ * static_cast<double>(step) / static_cast<double>(warmup_steps_);
  }
  if (!cosine_) {
    return peak_rate_;
  }
  const double done = static_cast<double>(step - 1 - warmup_steps_) /
                      static_cast<double>(total_steps_ - warmup_steps_);
  return final_rate_ + (peak_rate_ - final_rate_) * (1 + std::cos(std::numbers::pi * done)) / 2;
}

}  // namespace mlp
