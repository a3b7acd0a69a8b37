// bare_mlp THREADS split|blas: the bare limit for configs/fashion_mlp.toml. It makes that run's
// matrix products and updates on one batch that stays in the cache, and prints the seconds. Either
// each thread takes a part of each product, or OpenBLAS divides them.
#include <cblas.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

#include "models/mlp/blas_limits.hpp"
#include "models/mlp/kernels.hpp"

namespace {

constexpr int epochs = 5;
constexpr int batch_rows = 128;
constexpr int training_rows = 60'000;
constexpr int test_rows = 10'000;
constexpr std::array widths{784, 256, 128, 10};

struct Matrix {
  Matrix(int rows, int row_length)
      : width(row_length), values(static_cast<std::size_t>(rows * width), 0.01F) {}
  float* row(int number) { return values.data() + static_cast<std::ptrdiff_t>(number) * width; }

  int width;
  std::vector<float> values;
};

struct Layer {
  int in;
  int out;
  Matrix weights{out, in}, gradient{out, in}, mean{out, in}, variance{out, in};
  Matrix outputs{batch_rows, out}, deltas{batch_rows, out};
};

class Bare {
 public:
  explicit Bare(int parts) : parts_(parts) {}

  void run(int part) {
    const mlp::FlushDenormals flushed;
    int meetings = 0;
    for (int epoch = 0; epoch < epochs; ++epoch) {
      for (int left = training_rows; left > 0; left -= batch_rows) {
        const int rows = std::min(left, batch_rows);
        forward(part, rows);
        backward(part, rows);
        meet(++meetings);
        update(part, rows);
        meet(++meetings);
      }
      for (int left = test_rows; left > 0; left -= batch_rows) {
        forward(part, std::min(left, batch_rows));
      }
    }
  }

 private:
  std::pair<int, int> share(int whole, int part) const {
    return {whole * part / parts_, whole * (part + 1) / parts_ - whole * part / parts_};
  }

  Matrix& inputs_of(std::size_t layer) { return layer == 0 ? batch_ : layers_[layer - 1].outputs; }

  void meet(int meeting) {
    for (++arrivals_; arrivals_ < meeting * parts_;) {
    }
  }

  void forward(int part, int rows) {
    const auto [first, count] = share(rows, part);
    for (std::size_t at = 0; at < layers_.size(); ++at) {
      Layer& layer = layers_[at];
      cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, count, layer.out, layer.in, 1,
                  inputs_of(at).row(first), layer.in, layer.weights.row(0), layer.in, 0,
                  layer.outputs.row(first), layer.out);
    }
  }

  void backward(int part, int rows) {
    const auto [first, count] = share(rows, part);
    for (std::size_t at = layers_.size() - 1; at > 0; --at) {
      Layer& layer = layers_[at];
      cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, count, layer.in, layer.out, 1,
                  layer.deltas.row(first), layer.out, layer.weights.row(0), layer.in, 0,
                  layers_[at - 1].deltas.row(first), layer.in);
    }
  }

  void update(int part, int rows) {
    const mlp::Update step = mlp::Rule{true, 0, 0.9, 0.999, 1e-8, 0.01, 0}.update(1000, 1e-7, 1);
    for (std::size_t at = 0; at < layers_.size(); ++at) {
      Layer& layer = layers_[at];
      const auto [first, count] = share(layer.out, part);
      cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, count, layer.in, rows, 1,
                  layer.deltas.row(0) + first, layer.out, inputs_of(at).row(0), layer.in, 0,
                  layer.gradient.row(first), layer.in);
      mlp::adam_update(step, layer.weights.row(first), layer.gradient.row(first),
                       layer.mean.row(first), layer.variance.row(first),
                       static_cast<std::size_t>(count) * static_cast<std::size_t>(layer.in));
    }
  }

  int parts_;
  std::atomic<int> arrivals_ = 0;
  Matrix batch_{batch_rows, widths[0]};
  std::array<Layer, 3> layers_{
      {{widths[0], widths[1]}, {widths[1], widths[2]}, {widths[2], widths[3]}}};
};

}  // namespace

int main(int count, char** words) {
  if (count != 3) {
    return 2;
  }
  const int threads = std::stoi(words[1]);
  const int parts = std::string(words[2]) == "split" ? threads : 1;
  mlp::set_up_blas();
  openblas_set_num_threads(threads / parts);
  Bare bare(parts);
  const auto start = std::chrono::steady_clock::now();
  {
    std::vector<std::jthread> team;
    for (int part = 1; part < parts; ++part) {
      team.emplace_back([&bare, part] { bare.run(part); });
    }
    bare.run(0);
  }
  std::printf("%f\n",
              std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}
