// The model plugin that trains a torch::nn::Module. stoker/torch.hpp lists what the module may
// have.
#pragma once

#include <ATen/OpMathType.h>
#include <ATen/Version.h>

#include <cmath>
#include <memory>
#include <optional>
#include <stoker/torch/batch.hpp>
#include <stoker/torch/gradients.hpp>
#include <stoker/torch/members.hpp>
#include <stoker/torch/optimizer.hpp>
#include <stoker/torch/runtime.hpp>
#include <stoker/torch/settings.hpp>
#include <stoker/torch/weights.hpp>
#include <string>
#include <vector>

namespace stoker::libtorch {

// The host has its own stack traces, and libtorch's would bury the message.
template <class Body>
auto with_plain_errors(const Body& body) {
  try {
    return body();
  } catch (const c10::Error& error) {
    throw Error(STOKER_FAILED, error.what_without_backtrace());
  }
}

// Sets a module to evaluation mode, and then gives each layer its own mode back.
class Evaluating {
 public:
  explicit Evaluating(torch::nn::Module& module) {
    for (const auto& layer : module.modules()) {
      modes_.emplace_back(layer.get(), layer->is_training());
    }
    module.eval();
  }
  Evaluating(const Evaluating&) = delete;
  Evaluating& operator=(const Evaluating&) = delete;
  ~Evaluating() {
    for (const auto& [layer, is_training] : modes_) {
      layer->train(is_training);
    }
  }

 private:
  std::vector<std::pair<torch::nn::Module*, bool>> modes_;
  torch::NoGradGuard no_grad_;
};

template <class Net>
class Model {
 public:
  static constexpr const char* help = help_of<Net>();
  static constexpr bool spans_ranks = true;
  static constexpr bool takes_weights = true;
  static constexpr bool takes_micro_batches = true;

  static OptionList options() {
    OptionList all = Settings::options();
    if constexpr (requires { Net::options(); }) {
      const OptionList own = Net::options();
      all.insert(all.begin(), own.begin(), own.end());
    }
    return all;
  }

  static MetricNames check(const Context& /*context*/) {
    require_same_release();
    return {};
  }

  static void check_device(DLDeviceType type) {
    if (type == kDLCUDA) {
      require_same_release();
      load_cuda();
    }
  }

  explicit Model(const Context& context) try
      : host_(context.host),
        settings_(context),
        runtime_(context),
        net_(build(context)),
        weights_(*net_),
        world_(host_),
        optimizer_([&] { return optimizer_of(*net_, settings_.lr); }, net_->parameters()),
        scaler_(settings_.autocast == torch::kFloat16,
                std::ranges::count(net_->parameters(), torch::kFloat16,
                                   &torch::Tensor::scalar_type) > 0),
        micro_batches_(std::max(context.run->micro_batches, 1U)),
        trains_(context.task == STOKER_TASK_TRAIN) {
    if (trains_ && settings_.lr != Settings::default_lr &&
        optimizer_.has_rates_of(optimizer_of(*net_, 2 * settings_.lr + 1))) {
      throw BadInput("it has no effect, since the model's `optimizer` ignores its argument", "lr");
    }
    if (context.weights != nullptr) {
      start_from(StateReader(context.weights), context.options.get<bool>("strict_weights"));
    }
    parameters_ = without_duplicates(net_->parameters());
    if (host_.ranks() > 1) {
      broadcast(world_, parameters_);
      broadcast(world_, without_duplicates(net_->buffers()));
    }
  } catch (const c10::Error& error) {
    throw Error(STOKER_FAILED, error.what_without_backtrace());
  }

  void train(Batch batch, Report report) {
    with_plain_errors([&] {
      runtime_.begin(batch, host_.rank());
      const std::vector<torch::Tensor> saved = copies_of_buffers();
      const Outcome outcome = update(batch, find_gradient(batch, report), report);
      weights_.require_same_buffers();
      const std::vector<torch::Tensor> buffers = without_duplicates(net_->buffers());
      if (outcome == Outcome::not_finite) {
        report.not_finite();
      }
      if (outcome != Outcome::updated && !buffers.empty()) {
        const torch::NoGradGuard no_grad;
        at::_foreach_copy_(buffers, saved);
      } else if (host_.ranks() > 1) {
        broadcast(world_, buffers, batch.raw()->fullest_rank);
      }
    });
  }

  void evaluate(Batch batch, Report report) {
    with_plain_errors([&] {
      const Evaluating mode(*net_);
      runtime_.begin(batch, host_.rank());
      for_each_part(batch, [&](TorchBatch part, bool /*is_last*/) { loss_of(part); });
      report_metrics(report);
    });
  }

  void predict(Batch batch, Outputs outputs) requires Members<Net>::predict {
    with_plain_errors([&] {
      const Evaluating mode(*net_);
      const Autocast autocast(runtime_.device().type(), settings_.autocast);
      runtime_.begin(batch, host_.rank());
      std::vector<Predictions> parts;
      for_each_part(
          batch, [&](TorchBatch part, bool /*is_last*/) { parts.push_back(net_->predict(part)); });
      metrics_.clear();
      for (std::size_t at = 0; !parts.empty() && at < parts.front().size(); ++at) {
        std::vector<torch::Tensor> pieces;
        std::ranges::transform(parts, std::back_inserter(pieces),
                               [&](const Predictions& part) { return part.at(at).second; });
        outputs.put(parts.front()[at].first.c_str(), view_of(torch::cat(pieces).contiguous()));
      }
    });
  }

  void after_evaluation(Evaluation evaluation) requires Members<Net>::after_evaluation {
    seed_callback(2 * evaluation.step());
    with_plain_errors([&] { net_->after_evaluation(evaluation); });
  }

  void after_epoch(const stoker_clock& clock) requires Members<Net>::after_epoch {
    seed_callback(2 * clock.step + 1);
    with_plain_errors([&] { net_->after_epoch(clock); });
  }

  void save(StateWriter writer) {
    with_plain_errors([&] {
      weights_.require_same_buffers();
      weights_.save(writer);
      weights_.save_flags(writer);
      optimizer_.save(writer, net_->named_parameters());
      scaler_.save(writer);
      if constexpr (Members<Net>::save_state) {
        net_->save_state(writer);
      }
    });
  }

  void load(StateReader reader) {
    with_plain_errors([&] {
      if (const std::string misfit = weights_.load(reader); !misfit.empty()) {
        throw BadInput("the checkpoint is of another module: " + misfit +
                       "; go back to that module, or start a new run with model.weights");
      }
      if (trains_) {
        optimizer_.load(reader, net_->named_parameters());
        scaler_.load(reader);
        weights_.load_flags(reader);
      }
      if constexpr (Members<Net>::load_state) {
        net_->load_state(reader);
      }
    });
  }

  static std::string numerics() {
    return "libtorch " TORCH_VERSION " with " + at::get_cpu_capability();
  }

 private:
  // These are sums over all ranks.
  struct Totals {
    double weight;
    bool has_finite_loss;
  };
  enum class Outcome : std::uint8_t { updated, skipped, not_finite };

  // libtorch requires a module to be owned by a shared_ptr.
  std::shared_ptr<Net> build(const Context& context) const {
    std::shared_ptr<Net> net;
    if constexpr (std::constructible_from<Net, const Context&>) {
      net = std::make_shared<Net>(context);
    } else {
      net = std::make_shared<Net>();
    }
    static_cast<torch::nn::Module&>(*net).to(runtime_.device());
    return net;
  }

  // A callback draws the same on every rank, and again after a resume.
  void seed_callback(std::uint64_t number) const {
    runtime_.seed(stoker_random_derive(host_.raw()->random_key, number));
  }

  std::vector<torch::Tensor> copies_of_buffers() const {
    std::vector<torch::Tensor> copies = without_duplicates(net_->buffers());
    std::ranges::transform(copies, copies.begin(),
                           [](const torch::Tensor& each) { return each.detach().clone(); });
    return copies;
  }

  void start_from(StateReader reader, bool is_strict) const {
    const std::string misfit = weights_.load(reader);
    if (!misfit.empty() && is_strict) {
      throw BadInput(
          misfit + "; to load only the tensors that fit, set model.strict_weights = false",
          "weights");
    }
    if (!misfit.empty()) {
      host_.info("in the given weights, " + misfit);
    }
  }

  template <class Visit>
  void for_each_part(Batch batch, const Visit& visit) {
    const std::size_t parts = std::min(micro_batches_, batch.rows());
    for (std::size_t at = 0; at < parts; ++at) {
      const std::size_t first = at * batch.rows() / parts;
      const std::size_t end = (at + 1) * batch.rows() / parts;
      visit(TorchBatch(batch, first, end - first, runtime_.device(), metrics_), at + 1 == parts);
      host_.progress();
    }
  }

  // The result has its weight. A mean of nothing is NaN, but has no weight, and so doesn't count.
  Loss loss_of(TorchBatch part) {
    const Autocast autocast(runtime_.device().type(), settings_.autocast);
    Loss loss = net_->step(part);
    loss.weight = loss.weight.value_or(static_cast<double>(part.rows()));
    if (loss.mean.numel() != 1) {
      throw BadInput("`step` returns a loss of the shape " + c10::str(loss.mean.sizes()) +
                     "; return its mean");
    }
    if (*loss.weight < 0) {
      throw BadInput("`step` returns a negative count beside its loss");
    }
    if (!std::isfinite(*loss.weight)) {
      loss = {loss.mean * *loss.weight, part.rows()};
    }
    metrics_.push_back({"loss", loss.mean.detach().reshape({}), *loss.weight});
    return loss;
  }

  // Returns whether the losses were finite. This is where a step waits for the GPU.
  bool report_metrics(Report report) {
    bool is_finite = true;
    for (const Metric& metric : std::exchange(metrics_, {})) {
      const double mean = metric.weight > 0 ? metric.mean.template item<double>() : 0;
      report.add(metric.name.c_str(), mean * metric.weight, metric.weight);
      is_finite = is_finite && (metric.name != "loss" || std::isfinite(mean));
    }
    return is_finite;
  }

  // Leaves the gradient of scale * sum(weight * loss) / global_rows in the parameters.
  Totals find_gradient(Batch batch, Report report) {
    prepare_parameters();
    double weight = 0;
    std::vector<torch::Tensor> other_leaves;
    for_each_part(batch, [&](TorchBatch part, bool is_last) {
      const Loss loss = loss_of(part);
      if (!std::exchange(has_seen_graph_, true)) {
        other_leaves = other_leaves_of(loss.mean, parameters_);
      }
      if (is_last && sum_) {
        sum_->expect_last_pass();
      }
      if (*loss.weight > 0) {
        const double share = *loss.weight / static_cast<double>(batch.global_rows());
        (loss.mean.to(at::toOpMathType(loss.mean.scalar_type())) * (scaler_.scale() * share))
            .backward();
      }
      weight += *loss.weight;
    });
    std::vector<double> totals{weight, report_metrics(report) ? 0.0 : 1.0};
    // An input that asks for its gradient is gone by now, and a forgotten parameter is not.
    for (const torch::Tensor& leaf : other_leaves) {
      if (leaf.use_count() > 1) {
        throw BadInput("the loss depends on a parameter of the shape " + c10::str(leaf.sizes()) +
                       " that is not registered, and so would be neither trained nor saved; use "
                       "register_module or register_parameter, or freeze it");
      }
    }
    if (sum_) {
      sum_->finish(totals);
    }
    return {totals[0], totals[1] == 0};
  }

  // A callback may have frozen or unfrozen parameters since the last step.
  void prepare_parameters() {
    std::vector<torch::Tensor> trained;
    for (torch::Tensor& parameter : parameters_) {
      parameter.mutable_grad().reset();
      if (parameter.requires_grad()) {
        trained.push_back(parameter);
      }
    }
    if (host_.ranks() > 1 && !(sum_ && sum_->is_of(trained))) {
      sum_.emplace(world_, std::move(trained));
    }
  }

  Outcome update(Batch batch, Totals totals, Report report) {
    if (!totals.has_finite_loss) {
      return Outcome::not_finite;
    }
    const torch::NoGradGuard no_grad;
    const std::vector<torch::Tensor> gradients = dense_gradients();
    if (gradients.empty()) {
      return Outcome::skipped;
    }
    const double neutral_scale = static_cast<double>(batch.global_rows()) / totals.weight;
    double factor = neutral_scale / scaler_.scale();
    if (scaler_.is_on() && host_.rank() == 0) {
      report.add("loss_scale", 1 / factor, 1);
    }
    const double norm = factor * norm_of(gradients);
    if (!std::isfinite(norm)) {
      return scaler_.back_off(neutral_scale) ? Outcome::skipped : Outcome::not_finite;
    }
    if (settings_.clip_norm > 0) {
      factor *= std::min(settings_.clip_norm / (norm + 1e-6), 1.0);
    }
    if (factor != 1) {
      at::_foreach_mul_(gradients, factor);
    }
    double lr_factor = settings_.lr_factor(batch.step());
    if constexpr (Members<Net>::lr_factor) {
      lr_factor *= net_->lr_factor(*batch.raw()->clock);
    }
    const double lr = optimizer_.scale_rates(lr_factor);
    optimizer_.step();
    scaler_.note_good_step();
    if (host_.rank() == 0) {
      report.add("lr", lr, 1);
      report.add("grad_norm", norm, 1);
    }
    return Outcome::updated;
  }

  std::vector<torch::Tensor> dense_gradients() {
    std::vector<torch::Tensor> gradients;
    for (torch::Tensor& parameter : parameters_) {
      if (torch::Tensor& gradient = parameter.mutable_grad(); gradient.defined()) {
        gradients.push_back(gradient = gradient.is_sparse() ? gradient.to_dense() : gradient);
      }
    }
    return gradients;
  }

  // A norm of 16 bits could overflow.
  static double norm_of(std::vector<torch::Tensor> gradients) {
    for (torch::Tensor& gradient : gradients) {
      gradient = gradient.to(at::toOpMathType(gradient.scalar_type()));
    }
    return torch::stack(at::_foreach_norm(gradients)).to(torch::kFloat64).norm().item<double>();
  }

  Host host_;
  Settings settings_;
  Runtime runtime_;
  std::shared_ptr<Net> net_;
  Weights weights_;
  World world_;
  Optimizer<decltype(optimizer_of(std::declval<Net&>(), 0))> optimizer_;
  LossScaler scaler_;
  std::size_t micro_batches_;
  bool trains_;
  bool has_seen_graph_ = false;
  std::vector<torch::Tensor> parameters_;
  std::optional<GradientSum> sum_;
  std::vector<Metric> metrics_;
};

}  // namespace stoker::libtorch
