#include <cblas.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stoker/plugin.hpp>

#include "blas_limits.hpp"
#include "fit.hpp"
#include "inputs.hpp"
#include "network.hpp"
#include "optimizer.hpp"
#include "team.hpp"

namespace mlp {
namespace {

class Mlp {
 public:
  static constexpr const char* help =
      "A multilayer perceptron with ReLU that predicts the field y from x. Bytes in x are divided "
      "by 255.";
  static constexpr const char* version = "1";

  static stoker::OptionList options() {
    using stoker::Option;
    constexpr double widest = 1e7;
    constexpr double below_one = 0.999999;
    return {
        Option::integer("hidden", "The hidden layers' widths; with none, the model is linear.")
            .list()
            .defaults_to("[128]")
            .at_least(1)
            .at_most(widest),
        Option::integer("outputs", "By default the training set's classes, or the numbers in y.")
            .at_least(1)
            .at_most(widest),
        Option::text("loss",
                     R"("auto" is cross-entropy if y is one integer, else the mean squared error.)")
            .words({"auto", "cross_entropy", "mse"})
            .defaults_to("auto"),
        Option::real("dropout", "The share of each hidden layer's outputs that training zeroes.")
            .defaults_to("0.0")
            .at_least(0)
            .at_most(0.99)
            .resumable(),
        Option::text("optimizer", "Both are as PyTorch defines them.")
            .words({"adamw", "sgd"})
            .defaults_to("adamw"),
        Option::real("lr", "The learning rate, at its peak.")
            .defaults_to("0.001")
            .at_least(0)
            .resumable(),
        Option::real("weight_decay", "By default 0.01 for AdamW, and 0 for SGD.")
            .at_least(0)
            .resumable(),
        Option::real("momentum", "For SGD.")
            .defaults_to("0.9")
            .at_least(0)
            .at_most(below_one)
            .resumable(),
        Option::real("beta1", "For AdamW.").defaults_to("0.9").at_least(0).at_most(below_one),
        Option::real("beta2", "For AdamW.").defaults_to("0.999").at_least(0).at_most(below_one),
        Option::real("eps", "For AdamW.").defaults_to("1e-8").at_least(1e-30).resumable(),
        Option::integer("warmup_steps", "Steps over which the rate rises in a line to `lr`.")
            .defaults_to("0")
            .at_least(0)
            .resumable(),
        Option::text("schedule", "After the warm-up, a cosine falls to `min_lr` at the run's end.")
            .words({"constant", "cosine"})
            .defaults_to("constant")
            .resumable(),
        Option::real("min_lr", "Where the cosine ends.").defaults_to("0.0").at_least(0).resumable(),
        Option::real("clip_norm",
                     "A gradient with a larger norm is scaled down to it; 0 for no clipping.")
            .defaults_to("0.0")
            .at_least(0)
            .resumable(),
    };
  }

  static stoker::MetricNames check(const stoker::Context& context) {
    require_address_space(context.host);
    warn_of_slow_kernels(context.host);
    return fit_architecture(context).loss == Loss::mse ? stoker::MetricNames{"loss"}
                                                       : stoker::MetricNames{"loss", "accuracy"};
  }

  explicit Mlp(const stoker::Context& context)
      : network_(fit_architecture(context), context.options.get<float>("dropout"),
                 context.host.rng()),
        optimizer_(context.options, context.run->total_steps, network_.parameters().size()),
        scores_(context.host.threads()),
        squares_(context.host.threads()) {
    openblas_set_num_threads(1);
  }

  void train(stoker::Batch batch, stoker::Report report) {
    const double loss = pass_rows(batch, report, true);
    const std::size_t parts = parts_for(batch.rows());
    team_.run(parts,
              [&](std::size_t part) { squares_[part] = network_.compute_gradient(part, parts); });
    const double norm = std::sqrt(std::accumulate(squares_.data(), squares_.data() + parts, 0.0));
    if (!std::isfinite(loss) || !std::isfinite(norm)) {
      report.not_finite();
      return;
    }
    optimizer_.begin_update(batch.step(), norm);
    // Each thread updates the part whose gradient is still in its cache.
    team_.run(parts, [&](std::size_t part) {
      for (const Layer& layer : network_.layers()) {
        for (const Range range : Network::ranges_of(layer, part, parts)) {
          optimizer_.update(range, network_.parameters(), network_.gradient());
        }
      }
    });
    report.add("lr", optimizer_.learning_rate(batch.step()), 1);
  }

  void evaluate(stoker::Batch batch, stoker::Report report) { pass_rows(batch, report, false); }

  void save(stoker::StateWriter writer) {
    for_each_tensor([&](const std::string& name, const float* values, const stoker::Shape& shape) {
      writer.put("model", name, values, shape);
    });
    optimizer_.save(writer);
  }

  void load(stoker::StateReader reader) {
    for_each_tensor([&](const std::string& name, float* values, const stoker::Shape& shape) {
      reader.get("model", name, values, shape);
    });
    optimizer_.load(reader);
  }

  static std::string numerics() { return openblas_get_config(); }

 private:
  // A function of the sizes and runtime.threads alone, since the split decides the rounding.
  std::size_t parts_for(std::size_t rows) {
    constexpr std::size_t products_worth_a_thread = 1U << 20U;
    return std::clamp<std::size_t>(rows * network_.parameters().size() / products_worth_a_thread, 1,
                                   scores_.size());
  }

  // Returns the summed loss.
  double pass_rows(const stoker::Batch& batch, const stoker::Report& report, bool training) {
    const std::size_t rows = batch.rows();
    const bool classifies = network_.architecture().loss == Loss::cross_entropy;
    const DLTensor& x = batch.column("x").tensor();
    const DLTensor& y = batch.column("y").tensor();
    network_.begin_batch(rows);
    if (classifies) {
      read_labels(batch, network_.architecture().widths.back(), network_.labels());
    }
    row_rngs_.clear();
    for (std::size_t row = 0; training && row < rows; ++row) {
      row_rngs_.push_back(batch.rng(row));
    }

    const std::size_t parts = std::min(parts_for(rows), rows);
    team_.run(parts, [&](std::size_t part) {
      const Range share = share_of(rows, part, parts);
      convert_rows(x, share, true, network_.inputs(share.first));
      if (!classifies) {
        convert_rows(y, share, false, network_.targets(share.first));
      }
      scores_[part] = network_.forward(share, row_rngs_);
      if (training) {
        network_.backward(share);
      }
    });

    Score total;
    for (std::size_t part = 0; part < parts; ++part) {
      total = {total.loss + scores_[part].loss, total.correct + scores_[part].correct};
    }
    report.add("loss", total.loss, static_cast<double>(rows));
    if (classifies) {
      report.add("accuracy", total.correct, static_cast<double>(rows));
    }
    return total.loss;
  }

  template <class Visit>
  void for_each_tensor(Visit visit) {
    for (std::size_t number = 0; number < network_.layers().size(); ++number) {
      const Layer& layer = network_.layers()[number];
      const auto outputs = static_cast<std::int64_t>(layer.outputs);
      visit(fmt::format("layers.{}.weight", number), network_.parameters().data() + layer.weights,
            {outputs, static_cast<std::int64_t>(layer.inputs)});
      visit(fmt::format("layers.{}.bias", number), network_.parameters().data() + layer.bias,
            {outputs});
    }
  }

  Network network_;
  Optimizer optimizer_;
  std::vector<stoker::Rng> row_rngs_;
  std::vector<Score> scores_;  // by part, as is the next
  std::vector<double> squares_;
  Team team_;
};

}  // namespace
}  // namespace mlp

STOKER_MODEL("mlp", mlp::Mlp)
