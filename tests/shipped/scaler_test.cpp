#include <rapidcheck.h>

#include <stoker/cpp/rng.hpp>

#include "common/byte_scaler.hpp"
#include "support/catch.hpp"

TEST_CASE("scaling gives the same bytes with and without SIMD, and keeps a flat colour") {
  CHECK(rc::check([](bool is_cubic, std::uint64_t key) {
    const auto extent = rc::gen::resize(rc::kNominalSize, rc::gen::inRange<std::size_t>(1, 80));
    const std::size_t height = *extent;
    const std::size_t width = *extent;
    const transforms::Filter filter =
        is_cubic ? transforms::Filter::bicubic : transforms::Filter::bilinear;
    const transforms::Taps across(filter, width, *extent);
    const transforms::Taps down(filter, height, *extent);
    std::vector<std::uint8_t> plane(height * width);
    const auto scaled = [&](bool uses_simd) {
      std::vector<std::uint8_t> result(across.firsts.size() * down.firsts.size());
      transforms::ByteScaler(across, down, uses_simd)
          .scale(plane.data(), width, height, plane.data() + plane.size(), result.data());
      return result;
    };
    std::ranges::generate(plane, [rng = stoker::Rng(key)]() mutable {
      return static_cast<std::uint8_t>(rng.bits());
    });
    RC_ASSERT(scaled(true) == scaled(false));
    std::ranges::fill(plane, 255);
    RC_ASSERT(std::ranges::min(scaled(true)) == 255);
  }));
}
