#include <algorithm>
#include <stoker/plugin.hpp>

#include "blas_limits.hpp"
#include "engine.hpp"
#include "fit.hpp"
#include "launchers.hpp"
#include "weights.hpp"

namespace mlp {
namespace {

class Mlp {
 public:
  static constexpr const char* help =
      "A multilayer perceptron with ReLU that predicts the field y from x. If x is uint8, its "
      "values are divided by 255.";
  static constexpr const char* version = "1";
  static constexpr bool spans_ranks = true;
  static constexpr bool takes_weights = true;

  static stoker::OptionList options() {
    using stoker::Option;
    constexpr double widest = 1e7;
    constexpr double below_one = 0.999999;
    return {
        Option::integer("hidden",
                        "The width of each hidden layer. An empty list gives a linear model.")
            .list()
            .defaults_to("[128]")
            .at_least(1)
            .at_most(widest),
        Option::integer("outputs",
                        "The number of outputs. The default is the training set's number of "
                        "classes, or for regression the number of values in y.")
            .at_least(1)
            .at_most(widest),
        Option::text("loss", R"(The loss function. "auto" means cross-entropy if y is a single )"
                             "integer, and otherwise the mean squared error.")
            .words({"auto", "cross_entropy", "mse"})
            .defaults_to("auto"),
        Option::real("dropout",
                     "The dropout probability after each hidden layer. 0 turns dropout off.")
            .defaults_to("0.0")
            .at_least(0)
            .at_most(0.99)
            .resumable(),
        Option::text("optimizer",
                     R"(The optimizer. "adamw" and "sgd" follow PyTorch's AdamW and SGD.)")
            .words({"adamw", "sgd"})
            .defaults_to("adamw"),
        Option::real("lr",
                     "The learning rate. With a warm-up or a schedule, `lr` is the peak learning "
                     "rate.")
            .defaults_to("0.001")
            .at_least(0)
            .resumable(),
        Option::real("weight_decay",
                     "The weight decay. The default is 0.01 for AdamW, and 0 for SGD.")
            .at_least(0)
            .resumable(),
        Option::real("momentum", "The momentum of SGD. AdamW ignores this option.")
            .defaults_to("0.9")
            .at_least(0)
            .at_most(below_one)
            .resumable(),
        Option::real("beta1", "AdamW's decay rate for the running average of the gradient.")
            .defaults_to("0.9")
            .at_least(0)
            .at_most(below_one),
        Option::real("beta2", "AdamW's decay rate for the running average of the squared gradient.")
            .defaults_to("0.999")
            .at_least(0)
            .at_most(below_one),
        Option::real("eps", "The term that AdamW adds to its denominator for numerical stability.")
            .defaults_to("1e-8")
            .at_least(1e-30)
            .resumable(),
        Option::integer("warmup_steps",
                        "The number of steps over which the learning rate rises linearly to "
                        "`lr`. 0 means no warm-up.")
            .defaults_to("0")
            .at_least(0)
            .resumable(),
        Option::text("schedule",
                     R"(The learning rate schedule after the warm-up. With "cosine", the )"
                     "learning rate falls from `lr` to `min_lr` at the end of the run.")
            .words({"constant", "cosine"})
            .defaults_to("constant")
            .resumable(),
        Option::real("min_lr", "The final learning rate of the cosine schedule.")
            .defaults_to("0.0")
            .at_least(0)
            .resumable(),
        Option::real("clip_norm",
                     "The maximum norm of the gradient. A larger gradient is scaled down to this "
                     "norm. 0 turns clipping by norm off.")
            .defaults_to("0.0")
            .at_least(0)
            .resumable(),
        Option::boolean("strict_weights",
                        "Whether model.weights must fit every layer. With false, layers that "
                        "don't fit keep their initial values.")
            .defaults_to("true")
            .resumable(),
    };
  }

  static stoker::MetricNames check(const stoker::Context& context) {
    require_address_space(context.host);
    warn_of_slow_kernels(context.host);
    const Architecture architecture = fit_architecture(context);
    if (context.weights != nullptr) {
      check_weights(context, architecture);
    }
    return architecture.loss == Loss::mse ? stoker::MetricNames{"loss"}
                                          : stoker::MetricNames{"loss", "accuracy"};
  }

  static void check_device(DLDeviceType type) { require_launcher(type); }

  explicit Mlp(const stoker::Context& context)
      : hyperparameters_(context),
        engine_(context.run->device.device_type == kDLCPU
                    ? host_engine(context, hyperparameters_)
                    : device_engine(context, hyperparameters_)),
        is_first_rank_(context.host.rank() == 0),
        trains_(context.task == STOKER_TASK_TRAIN) {
    if (context.weights != nullptr) {
      start_from_weights(context, hyperparameters_.architecture, *engine_);
    }
  }

  void train(stoker::Batch batch, stoker::Report report) {
    engine_->train(batch, report);
    if (is_first_rank_) {
      report.add("lr", hyperparameters_.learning_rate(batch.step()), 1);
    }
  }

  void evaluate(stoker::Batch batch, stoker::Report report) { engine_->evaluate(batch, report); }

  void predict(stoker::Batch batch, stoker::Outputs outputs) {
    if (batch.rows() == 0) {
      return;
    }
    const auto rows = static_cast<std::int64_t>(batch.rows());
    const auto width = static_cast<std::int64_t>(hyperparameters_.architecture.widths.back());
    std::vector<float> values(static_cast<std::size_t>(rows * width));
    engine_->infer(batch, values);
    outputs.put("output", values.data(), {rows, width});
    if (hyperparameters_.classifies()) {
      std::vector<std::int64_t> classes;
      for (auto row = values.begin(); row != values.end(); row += width) {
        classes.push_back(std::max_element(row, row + width) - row);
      }
      outputs.put("class", classes.data(), {rows});
    }
  }

  void save(stoker::StateWriter writer) {
    for_each_tensor([&](const char* group, const std::string& name, const auto* values,
                        const stoker::Shape& shape) {
      writer.put(group, name, values, shape, engine_->state().memory);
    });
  }

  void load(stoker::StateReader reader) {
    for_each_tensor([&]<class T>(const char* group, const std::string& name, T* values,
                                 const stoker::Shape& shape) {
      if (!trains_ && std::string_view(group) != "model") {
        return;  // so that `stoker eval` needs only the weights' file
      }
      std::vector<T> stored(stoker::element_count(shape));
      reader.get(group, name, stored.data(), shape);
      if (!stored.empty()) {
        engine_->write(values, stored.data(), stored.size() * sizeof(T));
      }
    });
  }

  std::string numerics() { return engine_->numerics(); }

 private:
  template <class Visit>
  void for_each_tensor(Visit visit) {
    const Engine::State state = engine_->state();
    for (const NamedWeights& weights : named_weights(hyperparameters_.architecture)) {
      visit("model", weights.name, state.parameters + weights.first, weights.shape);
    }
    const auto count = static_cast<std::int64_t>(hyperparameters_.architecture.parameters());
    visit("optimizer", "updates", state.updates, {});
    visit("optimizer", "mean", state.mean, {count});
    visit("optimizer", "variance", state.variance, {hyperparameters_.rule.is_adam ? count : 0});
  }

  Hyperparameters hyperparameters_;
  std::unique_ptr<Engine> engine_;
  bool is_first_rank_;
  bool trains_;
};

}  // namespace
}  // namespace mlp

STOKER_MODEL("mlp", mlp::Mlp)
