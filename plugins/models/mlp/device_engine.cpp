// A step only queues work: it allocates nothing, and reads nothing back.
#include <algorithm>

#include "engine.hpp"
#include "inputs.hpp"
#include "launchers.hpp"

namespace mlp {
namespace {

std::size_t most_rows_of(const stoker::Context& context) {
  std::size_t most = 1;
  for (const stoker_set* set : context.sets()) {
    most = std::max<std::size_t>(most, std::min(set->batch_size, set->samples));
  }
  return (most + context.host.ranks() - 1) / context.host.ranks();
}

class DeviceEngine : public Engine {
 public:
  DeviceEngine(const stoker::Context& context, const Hyperparameters& hyperparameters)
      : hyperparameters_(&hyperparameters),
        device_(context),
        world_(context.host, device_.where()),
        has_peers_(context.host.ranks() > 1),
        launcher_(open_launcher(device_)),
        layers_(hyperparameters.architecture.layers()),
        buckets_(hyperparameters.architecture.buckets()),
        count_(hyperparameters.architecture.parameters()),
        labels_(most_rows_of(context)),
        parameters_(device_.allocate<float>(count_)),
        gradient_(device_.allocate<float>(count_ + 1)),
        mean_(device_.allocate<float>(count_)),
        variance_(hyperparameters.rule.is_adam ? device_.allocate<float>(count_) : nullptr),
        targets_(
            device_.allocate<float>(labels_.size() * hyperparameters.architecture.widths.back())),
        positions_(device_.allocate<std::uint64_t>(labels_.size())),
        bias_sums_(device_.allocate<float>(most_bias_lanes)),
        partial_sums_(device_.allocate<double>(std::max(square_lanes, 2 * labels_.size()))),
        half_folded_(device_.allocate<double>(half_folded_lanes)),
        folded_(device_.allocate<double>(folded_lanes)),
        totals_(device_.allocate<Totals>(1)) {
    device_.upload(parameters_,
                   hyperparameters.architecture.initial_parameters(context.host.rng()).data(),
                   count_);
    activations_.push_back(device_.allocate<float>(labels_.size() * layers_.front().inputs));
    for (const Layer& layer : layers_) {
      activations_.push_back(device_.allocate<float>(labels_.size() * layer.outputs));
      deltas_.push_back(device_.allocate<float>(labels_.size() * layer.outputs));
    }
  }

  void train(const stoker::Batch& batch, const stoker::Report& report) override {
    pass_rows(batch, report, hyperparameters_->dropout);
    tickets_.clear();
    for (const auto& [layers, numbers] : buckets_) {
      for (std::size_t at = layers.count; at-- > 0;) {
        go_back_through(layers.first + at, batch.rows());
      }
      if (has_peers_) {
        tickets_.push_back(world_.all_reduce(std::span(gradient_ + numbers.first, numbers.count)));
      }
    }
    for (const stoker_ticket ticket : tickets_) {
      world_.wait(ticket);
    }
    sum_squares();
    launch(Decide{folded_, gradient_ + count_, hyperparameters_->rule,
                  hyperparameters_->learning_rate(batch.step()), totals_},
           1);
    launch(Apply{totals_, parameters_, gradient_, mean_, variance_}, count_);
    report.not_finite_if(&totals_->is_skipped);
  }

  void evaluate(const stoker::Batch& batch, const stoker::Report& report) override {
    pass_rows(batch, report, 0);
  }

  void infer(const stoker::Batch& batch, std::span<float> outputs) override {
    go_forward(batch, 0);
    device_.download(outputs.data(), activations_.back(), outputs.size());
  }

  State state() override {
    return {device_.where(), parameters_, mean_, variance_, &totals_->updates};
  }

  void write(void* to, const void* from, std::size_t bytes) override {
    device_.upload(static_cast<char*>(to), static_cast<const char*>(from), bytes);
  }

  std::string numerics() override { return launcher_->numerics(); }

 private:
  // A long sum takes several stages, since it needs this many threads to keep a GPU's memory busy.
  static constexpr std::size_t square_lanes = std::size_t{1} << 18U;
  static constexpr std::size_t most_bias_lanes = std::size_t{1} << 18U;
  static constexpr std::size_t half_folded_lanes = 32 * folded_lanes;
  static constexpr std::size_t terms_in_a_stage = 64;

  // A driver error makes this process unusable, but may not recur after a restart.
  template <class Call>
  static void retrying(Call call) {
    try {
      call();
    } catch (const std::runtime_error& thrown) {
      throw stoker::Retry(thrown.what());
    }
  }

  void launch(const Kernel& kernel, std::size_t threads) {
    retrying([&] { launcher_->launch(kernel, threads); });
  }

  // C[m, n] = A * B in row-major order is the same with the operands swapped in column-major order.
  void multiply(bool a_is_transposed, bool b_is_transposed, std::size_t m, std::size_t n,
                std::size_t k, const float* a, const float* b, float* c) {
    const auto narrow = [](std::size_t extent) { return static_cast<int>(extent); };
    retrying([&] {
      launcher_->multiply({b_is_transposed, a_is_transposed, narrow(n), narrow(m), narrow(k), b,
                           narrow(b_is_transposed ? k : n), a, narrow(a_is_transposed ? m : k), c});
    });
  }

  void pass_rows(const stoker::Batch& batch, const stoker::Report& report, float dropout) {
    const std::size_t rows = batch.rows();
    if (rows > 0) {
      if (hyperparameters_->classifies()) {
        // This call only checks the labels. A float holds any class that model.outputs allows.
        read_labels(batch, layers_.back().outputs, labels_);
      }
      device_.normalise(batch.column("y").tensor(), targets_);
      go_forward(batch, dropout);
      launch(ScoreRow{activations_.back(), targets_, layers_.back().outputs,
                      hyperparameters_->classifies(), 1 / static_cast<float>(batch.global_rows()),
                      deltas_.back(), partial_sums_},
             rows);
    }
    launch(Fold{partial_sums_, 2 * rows, folded_lanes, folded_}, folded_lanes);
    launch(Conclude{folded_, static_cast<double>(rows), totals_, gradient_ + count_}, 1);
    report.add_from_device("loss", totals_->loss);
    if (hyperparameters_->classifies()) {
      report.add_from_device("accuracy", totals_->accuracy);
    }
  }

  void go_forward(const stoker::Batch& batch, float dropout) {
    const stoker_batch& raw = *batch.raw();
    const std::size_t rows = raw.rows;
    const DLTensor& x = batch.column("x").tensor();
    device_.normalise(x, activations_.front(),
                      stoker::same_dtype(x.dtype, stoker::u8) ? byte_scale : 1);
    const bool has_holes = dropout > 0 && raw.positions[rows - 1] - raw.positions[0] != rows - 1;
    if (has_holes) {
      device_.upload(positions_, raw.positions, rows);  // blocks, but skipped samples are rare
    }
    for (std::size_t number = 0; number < layers_.size(); ++number) {
      const Layer& layer = layers_[number];
      float* outputs = activations_[number + 1];
      multiply(false, true, rows, layer.outputs, layer.inputs, activations_[number],
               parameters_ + layer.weights, outputs);
      launch(Activate{outputs, parameters_ + layer.bias, layer.outputs, number + 1 < layers_.size(),
                      dropout, number, raw.random_key, raw.positions[0],
                      has_holes ? positions_ : nullptr},
             rows * layer.outputs);
    }
  }

  void sum_squares() {
    const double* sums = partial_sums_;
    std::size_t lanes = half_folded_lanes;
    if (count_ > terms_in_a_stage * half_folded_lanes) {
      launch(SumSquares{gradient_, count_, square_lanes, partial_sums_}, square_lanes);
      launch(Fold{partial_sums_, square_lanes, lanes, half_folded_}, lanes);
      sums = half_folded_;
    } else {
      lanes = std::min(lanes, count_);
      launch(SumSquares{gradient_, count_, lanes, partial_sums_}, lanes);
    }
    launch(Fold{sums, lanes, folded_lanes, folded_}, folded_lanes);
  }

  void sum_bias(const float* deltas, std::size_t rows, std::size_t width, float* sums) {
    const std::size_t groups =
        std::min({rows / terms_in_a_stage, terms_in_a_stage, most_bias_lanes / width});
    if (groups > 2) {
      launch(SumBias{deltas, rows * width, groups * width, bias_sums_}, groups * width);
      deltas = bias_sums_;
      rows = groups;
    }
    launch(SumBias{deltas, rows * width, width, sums}, width);
  }

  void go_back_through(std::size_t number, std::size_t rows) {
    const Layer& layer = layers_[number];
    sum_bias(deltas_[number], rows, layer.outputs, gradient_ + layer.bias);
    if (rows == 0) {
      const std::size_t weights = layer.inputs * layer.outputs;
      launch(SumBias{nullptr, 0, weights, gradient_ + layer.weights}, weights);
      return;
    }
    multiply(true, false, layer.outputs, layer.inputs, rows, deltas_[number], activations_[number],
             gradient_ + layer.weights);
    if (number > 0) {
      multiply(false, false, rows, layer.inputs, layer.outputs, deltas_[number],
               parameters_ + layer.weights, deltas_[number - 1]);
      launch(Mask{deltas_[number - 1], activations_[number], 1 / (1 - hyperparameters_->dropout)},
             rows * layer.inputs);
    }
  }

  const Hyperparameters* hyperparameters_;
  stoker::Device device_;
  stoker::World world_;
  bool has_peers_;
  std::unique_ptr<Launcher> launcher_;
  std::vector<Layer> layers_;
  std::vector<Bucket> buckets_;
  std::size_t count_;
  std::vector<std::int64_t> labels_;  // sized for the largest batch
  std::vector<stoker_ticket> tickets_;

  // The pointers below are to device memory.
  float* parameters_;
  float* gradient_;  // followed by the summed loss
  float* mean_;
  float* variance_;
  float* targets_;
  std::uint64_t* positions_;
  float* bias_sums_;
  double* partial_sums_;
  double* half_folded_;
  double* folded_;
  Totals* totals_;
  std::vector<float*> activations_;  // the input, then each layer's output
  std::vector<float*> deltas_;       // by layer
};

}  // namespace

std::unique_ptr<Engine> device_engine(const stoker::Context& context,
                                      const Hyperparameters& hyperparameters) {
  return std::make_unique<DeviceEngine>(context, hyperparameters);
}

}  // namespace mlp
