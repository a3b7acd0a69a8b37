// bare_mlp THREADS WAY: the bare limit for configs/fashion_mlp.toml. It makes that run's matrix
// products and updates, on one batch that stays in the cache. With the way "blas", OpenBLAS divides
// each product among the threads; with "split", each thread has a part; "tiled" also uses mlp's
// tiles.
#include <cblas.h>

#include <array>
#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "models/mlp/blas_limits.hpp"
#include "models/mlp/floats.hpp"
#include "models/mlp/kernels.hpp"
#include "models/mlp/products.hpp"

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

  mlp::Operand from(int first_row) { return {row(first_row), static_cast<std::size_t>(width)}; }
  mlp::Operand transposed(int first_column = 0) {
    return {row(0) + first_column, static_cast<std::size_t>(width), true};
  }

  int width;
  mlp::Floats values;
};

struct Layer {
  int in;
  int out;
  Matrix weights{out, in}, gradient{out, in}, mean{out, in}, variance{out, in};
  Matrix outputs{batch_rows, out}, deltas{batch_rows, out};
};

class Bare {
 public:
  Bare(int parts, bool tiles) : parts_(parts), tiles_(tiles) {}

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

  void multiply(int m, int n, int k, mlp::Operand a, mlp::Operand b, float* c) const {
    if (tiles_) {
      const auto wide = [](int extent) { return static_cast<std::size_t>(extent); };
      mlp::multiply(wide(m), wide(n), wide(k), a, b, c);
      return;
    }
    const auto form = [](mlp::Operand each) {
      return each.is_transposed ? CblasTrans : CblasNoTrans;
    };
    cblas_sgemm(CblasRowMajor, form(a), form(b), m, n, k, 1, a.first, static_cast<int>(a.stride),
                b.first, static_cast<int>(b.stride), 0, c, n);
  }

  void meet(int meeting) {
    for (++arrivals_; arrivals_ < meeting * parts_;) {
    }
  }

  void forward(int part, int rows) {
    const auto [first, count] = share(rows, part);
    for (std::size_t at = 0; at < layers_.size(); ++at) {
      Layer& layer = layers_[at];
      multiply(count, layer.out, layer.in, inputs_of(at).from(first), layer.weights.transposed(),
               layer.outputs.row(first));
    }
  }

  void backward(int part, int rows) {
    const auto [first, count] = share(rows, part);
    for (std::size_t at = layers_.size() - 1; at > 0; --at) {
      Layer& layer = layers_[at];
      multiply(count, layer.in, layer.out, layer.deltas.from(first), layer.weights.from(0),
               layers_[at - 1].deltas.row(first));
    }
  }

  void update(int part, int rows) {
    const mlp::Update step = mlp::Rule{true, 0, 0.9, 0.999, 1e-8, 0.01, 0}.update(1000, 1e-7, 1);
    for (std::size_t at = 0; at < layers_.size(); ++at) {
      Layer& layer = layers_[at];
      const auto [first, count] = share(layer.out, part);
      multiply(count, layer.in, rows, layer.deltas.transposed(first), inputs_of(at).from(0),
               layer.gradient.row(first));
      mlp::adam_update(step, layer.weights.row(first), layer.gradient.row(first),
                       layer.mean.row(first), layer.variance.row(first),
                       static_cast<std::size_t>(count) * static_cast<std::size_t>(layer.in));
    }
  }

  int parts_;
  bool tiles_;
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
  const std::string way = words[2];
  const int parts = way == "blas" ? 1 : threads;
  mlp::set_up_blas();
  openblas_set_num_threads(threads / parts);
  Bare bare(parts, way == "tiled");
  std::vector<std::jthread> pool;
  for (int part = 1; part < parts; ++part) {
    pool.emplace_back([&bare, part] { bare.run(part); });
  }
  bare.run(0);
}
