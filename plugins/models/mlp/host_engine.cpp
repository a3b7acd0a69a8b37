#include <cblas.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "blas_limits.hpp"
#include "engine.hpp"
#include "inputs.hpp"
#include "kernels.hpp"
#include "network.hpp"
#include "thread_pool.hpp"

namespace mlp {
namespace {

class HostEngine : public Engine {
 public:
  HostEngine(const stoker::Context& context, const Hyperparameters& hyperparameters)
      : hyperparameters_(&hyperparameters),
        world_(context.host),
        ranks_(context.host.ranks()),
        network_(hyperparameters.architecture, hyperparameters.dropout, context.host.rng()),
        buckets_(hyperparameters.architecture.buckets()),
        mean_(network_.parameters().size()),
        variance_(hyperparameters.rule.is_adam ? mean_.size() : 0),
        scores_(context.host.threads()),
        squares_(context.host.threads()) {
    set_up_blas();
  }

  void train(const stoker::Batch& batch, const stoker::Report& report) override {
    double loss = pass_rows(batch, report, true);
    const std::size_t parts = parts_for(batch);
    if (ranks_ > 1) {
      loss = sum_over_ranks(loss, parts);
    }
    pool_.run(parts, [&](std::size_t part) {
      squares_[part] = 0;
      for (std::size_t layer = 0; layer < network_.layers().size(); ++layer) {
        if (ranks_ == 1) {
          network_.compute_gradient(layer, part, parts);
        }
        squares_[part] += network_.squares_of_gradient(layer, part, parts);
      }
    });
    const double norm = std::sqrt(std::accumulate(squares_.data(), squares_.data() + parts, 0.0));
    if (!std::isfinite(loss) || !std::isfinite(norm)) {
      report.not_finite();
      return;
    }
    const Update update = hyperparameters_->rule.update(
        ++updates_, hyperparameters_->learning_rate(batch.step()), norm);
    // Each thread updates the part whose gradient is still in its cache.
    pool_.run(parts, [&](std::size_t part) {
      for (const Layer& layer : network_.layers()) {
        for (const Range range : Network::ranges_of(layer, part, parts)) {
          apply(update, range);
        }
      }
    });
  }

  void evaluate(const stoker::Batch& batch, const stoker::Report& report) override {
    pass_rows(batch, report, false);
  }

  void infer(const stoker::Batch& batch, std::span<float> outputs) override {
    const DLTensor& x = batch.column("x").tensor();
    const std::size_t parts = std::min(parts_for(batch), batch.rows());
    network_.begin_batch(batch.rows(), batch.global_rows());
    pool_.run(parts, [&](std::size_t part) {
      const Range share = share_of(batch.rows(), part, parts);
      convert_rows(x, share, true, network_.inputs(share.first));
      network_.forward(share, {});
    });
    std::copy_n(network_.outputs(), outputs.size(), outputs.begin());
  }

  State state() override {
    return {{kDLCPU, 0}, network_.parameters().data(), mean_.data(), variance_.data(), &updates_};
  }

  void write(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }

  std::string numerics() override { return openblas_get_config(); }

 private:
  // The split affects rounding, so it must not depend on anything that differs between ranks.
  std::size_t parts_for(const stoker::Batch& batch) {
    constexpr std::size_t products_worth_a_thread = 1U << 20U;
    return std::clamp<std::size_t>(
        batch.global_rows() / ranks_ * mean_.size() / products_worth_a_thread, 1, scores_.size());
  }

  // Returns the summed loss.
  double pass_rows(const stoker::Batch& batch, const stoker::Report& report, bool training) {
    const std::size_t rows = batch.rows();
    const bool classifies = hyperparameters_->classifies();
    const DLTensor& x = batch.column("x").tensor();
    const DLTensor& y = batch.column("y").tensor();
    network_.begin_batch(rows, batch.global_rows());
    if (rows == 0) {
      return 0;
    }
    if (classifies) {
      read_labels(batch, hyperparameters_->architecture.widths.back(), network_.labels());
    }
    row_keys_.clear();
    for (std::size_t row = 0; training && row < rows; ++row) {
      row_keys_.push_back(
          stoker_random_derive(batch.raw()->random_key, batch.raw()->positions[row]));
    }

    const std::size_t parts = std::min(parts_for(batch), rows);
    pool_.run(parts, [&](std::size_t part) {
      const Range share = share_of(rows, part, parts);
      convert_rows(x, share, true, network_.inputs(share.first));
      if (!classifies) {
        convert_rows(y, share, false, network_.targets(share.first));
      }
      network_.forward(share, row_keys_);
      scores_[part] = network_.score(share);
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

  // Computes the gradient and sums it over all ranks. Returns the summed loss of all ranks.
  double sum_over_ranks(double loss, std::size_t parts) {
    const std::span<float> gradient = network_.gradient();
    gradient.back() = static_cast<float>(loss);
    tickets_.clear();
    for (const Bucket& bucket : buckets_) {
      pool_.run(parts, [&](std::size_t part) {
        for (std::size_t at = 0; at < bucket.layers.count; ++at) {
          network_.compute_gradient(bucket.layers.first + at, part, parts);
        }
      });
      tickets_.push_back(
          world_.all_reduce(gradient.subspan(bucket.numbers.first, bucket.numbers.count)));
    }
    for (const stoker_ticket ticket : tickets_) {
      world_.wait(ticket);
    }
    return static_cast<double>(gradient.back());
  }

  void apply(const Update& update, Range range) {
    float* weights = network_.parameters().data() + range.first;
    const float* gradient = network_.gradient().data() + range.first;
    if (hyperparameters_->rule.is_adam) {
      adam_update(update, weights, gradient, mean_.data() + range.first,
                  variance_.data() + range.first, range.count);
    } else {
      sgd_update(update, weights, gradient, mean_.data() + range.first, range.count);
    }
  }

  const Hyperparameters* hyperparameters_;
  stoker::World world_;
  std::size_t ranks_;
  Network network_;
  std::vector<Bucket> buckets_;
  std::int64_t updates_ = 0;
  Floats mean_;
  Floats variance_;
  std::vector<std::uint64_t> row_keys_;
  std::vector<stoker_ticket> tickets_;
  std::vector<Score> scores_;  // scores_ and squares_ have one entry for each part
  std::vector<double> squares_;
  ThreadPool pool_;
};

}  // namespace

std::unique_ptr<Engine> host_engine(const stoker::Context& context,
                                    const Hyperparameters& hyperparameters) {
  return std::make_unique<HostEngine>(context, hyperparameters);
}

}  // namespace mlp
