#include <numeric>
#include <stoker/plugin.hpp>
#include <vector>

// Linear regression of y on x, by gradient descent with momentum.
struct MyPlugin {
  static stoker::OptionList options() {
    return {stoker::Option::real("lr", "The learning rate.").defaults_to("0.01").resumable()};
  }

  double lr;
  bool trains;
  std::vector<double> weights, velocity;

  explicit MyPlugin(const stoker::Context& context)
      : lr(context.options.get<double>("lr")), trains(context.task == STOKER_TASK_TRAIN) {
    const stoker_field* x = stoker::find_field(*context.sets().front(), "x");
    if (x == nullptr || x->layout != STOKER_DENSE || x->ndim != 1) {
      throw stoker::BadInput("it needs a field x with one row of numbers for each sample");
    }
    weights = velocity = std::vector<double>(static_cast<std::size_t>(x->shape[0]));
  }

  // Reports the loss as a sum and a weight, and returns the gradient of its mean.
  std::vector<double> evaluate(stoker::Batch batch, stoker::Report report) const {
    std::vector<double> gradient(weights.size());
    for (std::size_t row = 0; row < batch.rows(); ++row) {
      const auto x = batch.column("x").row<float>(row);
      const double miss = std::inner_product(x.begin(), x.end(), weights.begin(), 0.0) -
                          batch.column("y").row<float>(row)[0];
      report.add("loss", miss * miss, 1);
      for (std::size_t at = 0; at < x.size(); ++at) {
        gradient[at] += 2 * miss * x[at] / static_cast<double>(batch.rows());
      }
    }
    return gradient;
  }

  void train(stoker::Batch batch, stoker::Report report) {
    const std::vector<double> gradient = evaluate(batch, report);
    if (!std::isfinite(std::reduce(gradient.begin(), gradient.end()))) {
      return report.not_finite();
    }
    for (std::size_t at = 0; at < weights.size(); ++at) {
      velocity[at] = 0.9 * velocity[at] + gradient[at];
      weights[at] -= lr * velocity[at];
    }
  }

  // Everything that a later step reads, so that a resume continues bit for bit.
  void save(stoker::StateWriter writer) const {
    writer.put("model", "weights", weights.data(), {std::ssize(weights)});
    writer.put("optimizer", "velocity", velocity.data(), {std::ssize(velocity)});
  }

  void load(stoker::StateReader reader) {
    reader.get("model", "weights", weights.data(), {std::ssize(weights)});
    if (trains) {  // `stoker eval` then works without the optimizer's file
      reader.get("optimizer", "velocity", velocity.data(), {std::ssize(velocity)});
    }
  }
};

STOKER_MODEL("my_plugin", MyPlugin)
