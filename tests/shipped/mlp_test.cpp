#include <cblas.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "models/mlp/blas_limits.hpp"
#include "models/mlp/kernels.hpp"
#include "models/mlp/network.hpp"
#include "models/mlp/products.hpp"
#include "models/mlp/thread_pool.hpp"
#include "support/catch.hpp"

namespace {

constexpr std::size_t batch_rows = 5;

// Returns the rows' streams, which fix the dropout.
std::vector<std::uint64_t> fill_at_random(mlp::Network& network, stoker::Rng rng) {
  const mlp::Architecture& architecture = network.architecture();
  std::ranges::generate(network.parameters(), [&] { return 0.6F * rng.normal(); });
  network.begin_batch(batch_rows, batch_rows);
  std::vector<std::uint64_t> rngs;
  for (std::size_t row = 0; row < batch_rows; ++row) {
    std::generate_n(network.inputs(row), architecture.widths.front(), [&] { return rng.normal(); });
    if (architecture.loss == mlp::Loss::mse) {
      std::generate_n(network.targets(row), architecture.widths.back(),
                      [&] { return rng.normal(); });
    }
    network.labels()[row] = static_cast<std::int64_t>(rng.below(architecture.widths.back()));
    rngs.push_back(rng.bits());
  }
  return rngs;
}

// The largest difference between the gradient and central differences, relative to the gradient's
// size.
double gradient_error(const mlp::Architecture& architecture, float dropout, std::size_t parts) {
  constexpr float nudge = 1e-3F;
  mlp::Network network(architecture, dropout, stoker::Rng(0));
  const std::vector<std::uint64_t> rngs = fill_at_random(network, stoker::Rng(2));
  for (std::size_t part = 0; part < parts; ++part) {
    network.forward(mlp::share_of(batch_rows, part, parts), rngs);
    network.score(mlp::share_of(batch_rows, part, parts));
    network.backward(mlp::share_of(batch_rows, part, parts));
  }
  double squares = 0;
  for (std::size_t part = 0; part < parts; ++part) {
    for (std::size_t layer = 0; layer < network.layers().size(); ++layer) {
      network.compute_gradient(layer, part, parts);
      squares += network.squares_of_gradient(layer, part, parts);
    }
  }

  double worst = 0;
  for (std::size_t at = 0; at < network.parameters().size(); ++at) {
    const auto loss_at = [&](float value) {
      network.parameters()[at] = value;
      network.forward({0, batch_rows}, rngs);
      return network.score({0, batch_rows}).loss / batch_rows;
    };
    const float value = network.parameters()[at];
    const double slope =
        (loss_at(value + nudge) - loss_at(value - nudge)) / static_cast<double>(2 * nudge);
    network.parameters()[at] = value;
    worst = std::max(worst, std::abs(slope - static_cast<double>(network.gradient()[at])));
  }
  return worst / std::sqrt(squares);
}

}  // namespace

TEST_CASE("mlp's gradients match finite differences") {
  for (const mlp::Loss loss : {mlp::Loss::cross_entropy, mlp::Loss::mse}) {
    for (const std::size_t parts : {1U, 4U}) {
      CAPTURE(loss, parts);
      CHECK(gradient_error({{4, 3}, loss}, 0, parts) < 1e-3);
      CHECK(gradient_error({{6, 9, 7, 3}, loss}, 0, parts) < 1e-3);
      CHECK(gradient_error({{6, 9, 7, 3}, loss}, 0.3F, parts) < 1e-3);
    }
  }
}

TEST_CASE("dropout keeps the mean") {
  constexpr std::size_t width = 20'000;
  mlp::Network network({{1, width, 1}, mlp::Loss::mse}, 0.25F, stoker::Rng(0));
  std::ranges::fill(network.parameters(), 1.0F);
  network.begin_batch(1, 1);
  const std::vector<std::uint64_t> rngs{1};
  network.forward({0, 1}, rngs);
  const double dropped = std::sqrt(network.score({0, 1}).loss);
  network.forward({0, 1}, {});
  const double whole = std::sqrt(network.score({0, 1}).loss);
  CHECK(dropped != whole);
  CHECK(std::abs(dropped / whole - 1) < 0.02);
}

TEST_CASE("a team does each part once, with denormals flushed there and only there") {
  const auto halved_smallest = [] {
    const volatile float smallest = std::numeric_limits<float>::min();
    return smallest / 2;
  };
  mlp::ThreadPool pool;
  std::vector<int> done(4);
  for (std::size_t round = 0; round < 2000; ++round) {
    pool.run(1 + round % 4,
             [&](std::size_t part) { done[part] += halved_smallest() == 0 ? 1 : 0; });
  }
  CHECK(done == std::vector<int>{2000, 1500, 1000, 500});
  CHECK(halved_smallest() > 0);
}

#if defined(__x86_64__)
TEST_CASE("OpenBLAS keeps the user's kernels, and otherwise leaves SSE3 for the CPU's best") {
  // A machine may set this because other kernels fail on it, so the test doesn't override it.
  if (std::getenv("OPENBLAS_CORETYPE") != nullptr) {
    const std::string chosen = openblas_get_corename();
    mlp::set_up_blas();
    CHECK(openblas_get_corename() == chosen);
    return;
  }
  REQUIRE(mlp::switch_kernels("Prescott"));
  REQUIRE(std::string(openblas_get_corename()) == "Prescott");
  mlp::set_up_blas();
  const bool has_avx2 = __builtin_cpu_supports("avx2");
  CHECK((std::string(openblas_get_corename()) != "Prescott") == has_avx2);
  CHECK(std::getenv("OPENBLAS_CORETYPE") == nullptr);
}
#endif

TEST_CASE("a product is exact in whole numbers, whether or not its tiles come out even") {
  mlp::set_up_blas();
  stoker::Rng rng(3);
  constexpr std::size_t stride = 160;
  mlp::Floats left(stride * stride);
  mlp::Floats right(left.size());
  for (mlp::Floats* numbers : {&left, &right}) {
    std::ranges::generate(*numbers, [&] { return static_cast<float>(rng.below(9)); });
  }
  const auto element = [](mlp::Operand of, std::size_t row, std::size_t column) {
    return of.is_transposed ? of.first[column * of.stride + row]
                            : of.first[row * of.stride + column];
  };
  for (int trial = 0; trial < 12; ++trial) {
    const std::size_t m = 1 + rng.below(stride);
    const std::size_t n = stride - rng.below(40);
    const std::size_t k = 1 + rng.below(stride);
    const mlp::Operand a{left.data(), stride, trial % 3 == 1};
    const mlp::Operand b{right.data(), stride, trial % 3 == 2};
    std::vector<float> product(m * n, NAN);
    std::vector<float> wanted(m * n);
    mlp::multiply(m, n, k, a, b, product.data());
    for (std::size_t at = 0; at < wanted.size() * k; ++at) {
      wanted[at / k] += element(a, at / k / n, at % k) * element(b, at % k, at / k % n);
    }
    CHECK(std::ranges::equal(product, wanted));
  }
}
