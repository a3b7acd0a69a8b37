#include "optimizer.hpp"

#include <cmath>
#include <numbers>

namespace mlp {

Optimizer::Optimizer(const stoker::Options& options, std::uint64_t total_steps,
                     std::size_t parameters)
    : adam_(options.get<std::string>("optimizer") == "adamw"),
      peak_rate_(options.get<double>("lr")),
      final_rate_(options.get<double>("min_lr")),
      cosine_(options.get<std::string>("schedule") == "cosine"),
      warmup_steps_(options.get<std::uint64_t>("warmup_steps")),
      total_steps_(total_steps),
      momentum_(options.get<double>("momentum")),
      beta1_(options.get<double>("beta1")),
      beta2_(options.get<double>("beta2")),
      epsilon_(options.get<double>("eps")),
      weight_decay_(options.get("weight_decay", adam_ ? 0.01 : 0.0)),
      clip_norm_(options.get<double>("clip_norm")),
      mean_(parameters),
      variance_(adam_ ? parameters : 0) {}

double Optimizer::learning_rate(std::uint64_t step) const {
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

void Optimizer::begin_update(std::uint64_t step, double gradient_norm) {
  const auto single = [](double value) { return static_cast<float>(value); };
  const double rate = learning_rate(step);
  const float scale =
      clip_norm_ > 0 && gradient_norm > clip_norm_ ? single(clip_norm_ / gradient_norm) : 1;
  const auto count = static_cast<double>(++updates_);
  sgd_step_ = {scale, single(weight_decay_), single(momentum_), single(rate)};
  adam_step_ = {.gradient_scale = scale,
                .decay = single(1 - rate * weight_decay_),
                .beta1 = single(beta1_),
                .beta2 = single(beta2_),
                .rest1 = single(1 - beta1_),
                .rest2 = single(1 - beta2_),
                .step_size = single(rate / (1 - std::pow(beta1_, count))),
                .variance_scale = single(1 / std::sqrt(1 - std::pow(beta2_, count))),
                .epsilon = single(epsilon_)};
}

void Optimizer::update(Range range, std::span<float> parameters, std::span<const float> gradient) {
  const std::size_t first = range.first;
  if (adam_) {
    adam_update(adam_step_, parameters.data() + first, gradient.data() + first,
                mean_.data() + first, variance_.data() + first, range.count);
  } else {
    sgd_update(sgd_step_, parameters.data() + first, gradient.data() + first, mean_.data() + first,
               range.count);
  }
}

void Optimizer::save(const stoker::StateWriter& writer) const {
  writer.put("optimizer", "updates", updates_);
  writer.put("optimizer", "mean", mean_.data(), {std::ssize(mean_)});
  writer.put("optimizer", "variance", variance_.data(), {std::ssize(variance_)});
}

void Optimizer::load(const stoker::StateReader& reader) {
  updates_ = reader.get<std::int64_t>("optimizer", "updates");
  reader.get("optimizer", "mean", mean_.data(), {std::ssize(mean_)});
  reader.get("optimizer", "variance", variance_.data(), {std::ssize(variance_)});
}

}  // namespace mlp
