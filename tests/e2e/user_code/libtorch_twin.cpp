// A libtorch model with a switch for each thing that can go wrong. libtorch_twin.py has its twin.
#include <stoker/torch.hpp>

namespace nn = torch::nn;

namespace {

struct Twin : nn::Module {
  static stoker::OptionList options() {
    using stoker::Option;
    return {Option::integer("width", "Of the hidden layer.").defaults_to("12"),
            Option::boolean("has_state", "Adds BatchNorm, dropout and a plateau schedule.")
                .defaults_to("false"),
            Option::boolean("ignores", "Class 0 doesn't count in the loss.").defaults_to("false"),
            Option::text("oddity", "A way in which real code is written.").defaults_to("none"),
            Option::text("dtype", "Of the weights.").defaults_to("float32"),
            Option::integer("nan_step", "The last rank's input is NaN then.")
                .defaults_to("0")
                .resumable()};
  }

  explicit Twin(const stoker::Context& context)
      : settings(context.options),
        host(context.host),
        has_state(settings.get<bool>("has_state")),
        width(settings.get<std::int64_t>("width")),
        hidden(register_module(
            "hidden", nn::Linear(stoker::find_field(*context.sets()[0], "x")->shape[0], width))),
        norm(register_module("norm", nn::BatchNorm1d(width))),
        out(register_module("out", nn::Linear(width, 3))) {
    if (settings.get<std::string>("oddity") == "shares") {
      register_module("again", hidden);
    }
    if (const auto dtype = settings.get<std::string>("dtype"); dtype != "float32") {
      to(dtype == "float16" ? torch::kFloat16 : torch::kBFloat16);
    }
  }

  torch::Tensor forward(const torch::Tensor& x) {
    const torch::Tensor inner = hidden(x.to(hidden->weight.dtype()));
    return out((has_state ? torch::dropout(norm(inner), 0.2, is_training()) : inner).relu());
  }

  stoker::Loss step(stoker::TorchBatch batch) {
    torch::Tensor x = batch["x"];
    TORCH_CHECK(batch.ragged("x").back().equal(x[-1]) && x.is_cuda() == hidden->weight.is_cuda());
    const bool is_poisoned = is_training() && host.rank() + 1 == host.ranks() &&
                             batch.whole().step() == settings.get<std::uint64_t>("nan_step");
    const auto oddity = settings.get<std::string>("oddity");
    x = oddity == "differentiates" ? x.clone().requires_grad_() : x;
    torch::Tensor scores = forward(is_poisoned ? x * std::nan("") : x);
    scores = oddity == "forgets" ? scores * unregistered : scores;
    if (oddity == "assigns") {
      norm->running_mean = norm->running_mean + 1;
    }
    const torch::Tensor y = batch["y"];
    batch.log(oddity == "logs" ? "loss" : "accuracy", scores.argmax(1) == y);
    batch.log("bytes", torch::tensor(static_cast<double>(scores.element_size())));
    if (!settings.get<bool>("ignores")) {
      return nn::functional::cross_entropy(scores, y);
    }
    const auto without_class_0 = nn::functional::CrossEntropyFuncOptions().ignore_index(0);
    return {nn::functional::cross_entropy(scores, y, without_class_0), (y != 0).sum()};
  }

  // The tests build it again with -DOPTIMIZER for the other kinds.
  auto optimizer(double lr) {
#ifdef OPTIMIZER
    return torch::optim::OPTIMIZER;
#else
    return torch::optim::AdamW(parameters(),
                               settings.get<std::string>("oddity") == "fixes" ? 0.1 : lr);
#endif
  }

  stoker::Predictions predict(stoker::TorchBatch batch) {
    const torch::Tensor scores = forward(batch["x"]);
    return {{"class", scores.argmax(1)}, {"scores", scores}};
  }

  void after_evaluation(stoker::Evaluation evaluation) {
    factor *= has_state && evaluation.find("valid/loss") < 1.0 ? 0.5 : 1;
  }
  void after_epoch(const stoker_clock& clock) {
    host.log_scalar("epochs", static_cast<double>(clock.epoch));
    if (has_state && clock.epoch == 1) {
      norm->eval();
      hidden->bias.requires_grad_(false).normal_(0, 0.1);
    }
  }
  double lr_factor(const stoker_clock& /*clock*/) const { return factor; }
  void save_state(stoker::StateWriter writer) const { writer.put("plateau", "factor", factor); }
  void load_state(stoker::StateReader reader) { factor = reader.get<double>("plateau", "factor"); }

  stoker::Options settings;
  stoker::Host host;
  bool has_state;
  std::int64_t width;
  nn::Linear hidden;
  nn::BatchNorm1d norm;
  nn::Linear out;
  torch::Tensor unregistered = torch::ones({}, torch::requires_grad());
  double factor = 1;
};

}  // namespace

STOKER_TORCH_MODEL("libtorch_twin", Twin)
