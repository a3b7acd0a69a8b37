#include <fmt/core.h>

#include <limits>
#include <stoker/plugin.hpp>

namespace {

class EarlyStopping {
 public:
  static constexpr const char* help =
      "Ends the run early, as completed, once an evaluation metric has stopped improving.";

  static stoker::OptionList options() {
    using stoker::Option;
    return {
        Option::metric("metric", "The evaluation metric to watch.")
            .defaults_to("valid/loss")
            .resumable(),
        Option::text("mode", R"(Whether a lower ("min") or a higher ("max") value of the metric )"
                             "is better. You may leave `mode` out if the metric's name ends in "
                             R"("loss" or "accuracy".)")
            .words({"min", "max"})
            .resumable(),
        Option::integer("patience",
                        "The number of evaluations in a row without an improvement, after which "
                        "the run ends.")
            .defaults_to("3")
            .at_least(1)
            .resumable(),
        Option::real("min_delta",
                     "The metric must beat its best value by more than this amount to count as "
                     "improved.")
            .defaults_to("0.0")
            .at_least(0)
            .resumable(),
    };
  }

  static void check(const stoker::Context& context) {
    const auto metric = context.options.get<std::string>("metric");
    if (metric.ends_with(direction_of(context.options) > 0 ? "loss" : "accuracy")) {
      context.host.warn(
          fmt::format("`mode` makes a worse {} count as better; is that meant?", metric));
    }
  }

  explicit EarlyStopping(const stoker::Context& context)
      : host_(context.host),
        metric_(context.options.get<std::string>("metric")),
        direction_(direction_of(context.options)),
        patience_(context.options.get<std::int64_t>("patience")),
        min_delta_(context.options.get<double>("min_delta")),
        best_(-direction_ * std::numeric_limits<double>::infinity()) {}

  void after_evaluation(stoker::Evaluation evaluation) {
    if (!metric_.starts_with(std::string(evaluation.set().name) + "/")) {
      return;
    }
    const std::optional<double> value = evaluation.find(metric_);
    if (!value) {
      std::string reported;
      for (const stoker_metric* metric : evaluation.metrics()) {
        reported += fmt::format("{}{}", reported.empty() ? "" : ", ", metric->name);
      }
      throw stoker::BadInput(
          fmt::format("the evaluation gave no {}; choose from {}", metric_, reported), "metric");
    }
    // This comparison is false for a NaN, so a NaN is no improvement.
    if (direction_ * (*value - best_) > min_delta_) {
      best_ = *value;
      waited_ = 0;
    } else if (++waited_ >= patience_) {
      host_.finish_early(fmt::format("{} has not improved on {:.6g} for {} evaluation{}", metric_,
                                     best_, waited_, waited_ == 1 ? "" : "s"));
    }
  }

  void save(stoker::StateWriter writer) const {
    writer.put("state", "best", best_);
    writer.put("state", "waited", waited_);
    const std::string watched = goal();
    writer.put("state", "goal", reinterpret_cast<const std::uint8_t*>(watched.data()),
               {std::ssize(watched)});
  }

  void load(stoker::StateReader reader) {
    // The best value of another metric says nothing about this one.
    if (const DLTensor* stored = reader.find("state", "goal");
        stored != nullptr && std::string(static_cast<const char*>(stored->data),
                                         stoker::element_count(*stored)) != goal()) {
      return;
    }
    best_ = reader.get<double>("state", "best");
    waited_ = reader.get<std::int64_t>("state", "waited");
  }

 private:
  std::string goal() const { return (direction_ > 0 ? "max " : "min ") + metric_; }

  // Returns 1 if higher is better, and otherwise -1.
  static double direction_of(const stoker::Options& options) {
    const auto metric = options.get<std::string>("metric");
    if (options.has("mode")) {
      return options.get<std::string>("mode") == "max" ? 1 : -1;
    }
    if (!metric.ends_with("loss") && !metric.ends_with("accuracy")) {
      throw stoker::BadInput(
          fmt::format(R"(say which {} is best: set it to "min" or "max")", metric), "mode");
    }
    return metric.ends_with("accuracy") ? 1 : -1;
  }

  stoker::Host host_;
  std::string metric_;
  double direction_;
  std::int64_t patience_;
  double min_delta_;
  double best_;
  std::int64_t waited_ = 0;
};

}  // namespace

STOKER_HOOK("early_stopping", EarlyStopping)
