// The options that every libtorch model has.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <stoker/torch/tensors.hpp>
#include <string>

namespace stoker::libtorch {

struct Settings {
  static constexpr double default_lr = 0.001;

  static OptionList options() {
    return {
        Option::real("lr", "The learning rate that is passed to the model's `optimizer` method.")
            .defaults_to("0.001")
            .at_least(0)
            .resumable(),
        Option::text("schedule",
                     R"(The learning rate schedule after the warm-up. With "cosine" or )"
                     R"("linear", the learning rate falls to 0 at the end of the run.)")
            .words({"constant", "cosine", "linear"})
            .defaults_to("constant")
            .resumable(),
        Option::integer("warmup_steps", "The learning rate rises from 0 over this many steps.")
            .defaults_to("0")
            .at_least(0)
            .resumable(),
        Option::real("clip_norm",
                     "The maximum norm of the gradient. A larger gradient is scaled down to this "
                     "norm. 0 turns clipping by norm off.")
            .defaults_to("0")
            .at_least(0)
            .resumable(),
        Option::text("precision",
                     R"(The floating-point precision. "bf16-mixed" and "16-mixed" use autocast, )"
                     R"(and "16-mixed" also scales the loss.)")
            .words({"32-true", "bf16-mixed", "16-mixed"})
            .defaults_to("32-true")
            .resumable(),
        Option::boolean("strict_weights",
                        "Whether model.weights must hold all of the module's weights and no "
                        "others. With false, Stoker loads only the tensors that fit.")
            .defaults_to("true")
            .resumable()};
  }

  explicit Settings(const Context& context)
      : lr(context.options.get<double>("lr")),
        schedule(context.options.get<std::string>("schedule")),
        warmup_steps(context.options.get<double>("warmup_steps")),
        total_steps(static_cast<double>(context.run->total_steps)),
        clip_norm(context.options.get<double>("clip_norm")) {
    if (const auto precision = context.options.get<std::string>("precision");
        precision != "32-true") {
      autocast = precision == "16-mixed" ? torch::kFloat16 : torch::kBFloat16;
    }
    if (schedule != "constant" && context.run->total_steps == STOKER_UNKNOWN_COUNT &&
        context.task == STOKER_TASK_TRAIN) {
      throw BadInput("it needs the run's length, which a stream doesn't tell; set train.steps",
                     "schedule");
    }
  }

  // Steps count from 1.
  double lr_factor(std::uint64_t number) const {
    const auto step = static_cast<double>(number);
    if (step <= warmup_steps) {
      return step / warmup_steps;
    }
    const double done =
        std::min((step - warmup_steps - 1) / std::max(total_steps - warmup_steps, 1.0), 1.0);
    return schedule == "cosine"   ? (1 + std::cos(std::numbers::pi * done)) / 2
           : schedule == "linear" ? 1 - done
                                  : 1;
  }

  double lr;
  std::string schedule;
  double warmup_steps;
  double total_steps;
  double clip_norm;
  std::optional<torch::ScalarType> autocast;
};

// Keeps float16 gradients from vanishing, by the rule of PyTorch's GradScaler.
class LossScaler {
 public:
  LossScaler(bool autocasts, bool has_float16_weights)
      : is_on_(autocasts || has_float16_weights), scale_(autocasts ? 65536 : 1) {}

  bool is_on() const { return is_on_; }
  double scale() const { return scale_; }

  // Returns true if a smaller scale may cure a gradient that was not finite. `neutral` is the scale
  // at which the gradient is that of the plain mean.
  bool back_off(double neutral) {
    good_steps_ = 0;
    const bool may_help = is_on_ && scale_ > neutral;
    scale_ /= may_help ? 2 : 1;
    return may_help;
  }

  void note_good_step() {
    constexpr std::int64_t growth_interval = 2000;
    if (is_on_ && ++good_steps_ % growth_interval == 0) {
      scale_ *= 2;
    }
  }

  void save(StateWriter writer) const {
    if (is_on_) {
      writer.put("scaler", "scale", scale_);
      writer.put("scaler", "good_steps", good_steps_);
    }
  }

  void load(StateReader reader) {
    if (is_on_ && reader.find("scaler", "scale") != nullptr) {
      scale_ = reader.get<double>("scaler", "scale");
      good_steps_ = reader.get<std::int64_t>("scaler", "good_steps");
    }
  }

 private:
  bool is_on_;
  double scale_;
  std::int64_t good_steps_ = 0;
};

}  // namespace stoker::libtorch
