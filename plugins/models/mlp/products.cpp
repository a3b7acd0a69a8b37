#include "products.hpp"

#include <cblas.h>

#include <algorithm>
#include <string_view>

namespace mlp {
namespace {

struct Tile {
  std::size_t rows;
  std::size_t columns;
};

bool has_small_kernels() {
  const std::string_view core = openblas_get_corename();
  return core == "SkylakeX" || core == "Cooperlake" || core == "SapphireRapids";
}

// With AVX-512, OpenBLAS reads a small product's operands in place, but copies larger ones first.
// If the operands fit the cache, splitting them into small tiles saves a quarter of the time.
Tile tile_for(std::size_t m, std::size_t n, std::size_t k, Operand a, Operand b) {
  constexpr std::size_t small_products = 1'000'000;
  constexpr std::size_t cached_floats = 256U << 10U;
  constexpr std::size_t line_floats = 16;
  constexpr std::size_t fewest_rows = 48;
  const Tile tile = b.is_transposed ? Tile{64, 16} : Tile{small_products / 128 / k / 12 * 12, 128};
  const bool gains = has_small_kernels() && b.stride % line_floats == 0 &&
                     (a.stride % line_floats == 0 || !b.is_transposed) &&
                     (m + n) * k <= cached_floats && k >= 32 && tile.rows >= fewest_rows &&
                     tile.rows * tile.columns * k <= small_products;
  return gains ? tile : Tile{m, n};
}

}  // namespace

void multiply(std::size_t m, std::size_t n, std::size_t k, Operand a, Operand b, float* c) {
  const auto narrow = [](std::size_t extent) { return static_cast<blasint>(extent); };
  const auto form = [](Operand each) { return each.is_transposed ? CblasTrans : CblasNoTrans; };
  const Tile tile = tile_for(m, n, k, a, b);
  for (std::size_t column = 0; column < n; column += tile.columns) {
    for (std::size_t row = 0; row < m; row += tile.rows) {
      cblas_sgemm(CblasRowMajor, form(a), form(b), narrow(std::min(tile.rows, m - row)),
                  narrow(std::min(tile.columns, n - column)), narrow(k), 1,
                  a.first + row * (a.is_transposed ? 1 : a.stride), narrow(a.stride),
                  b.first + column * (b.is_transposed ? b.stride : 1), narrow(b.stride), 0,
                  c + row * n + column, narrow(n));
    }
  }
}

}  // namespace mlp
