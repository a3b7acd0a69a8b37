// A keyed random stream. Unlike <random>'s distributions, it is the same with every C++ library.
#pragma once

#include <stoker/abi/random.h>

#include <cmath>
#include <cstdint>
#include <numbers>

namespace stoker {

class Rng {
 public:
  explicit Rng(std::uint64_t key) : key_(key) {}

  // Returns an unrelated generator, which doesn't depend on what has been drawn so far.
  Rng derive(std::uint64_t label) const { return Rng(stoker_random_derive(key_, label)); }

  std::uint64_t bits() { return stoker_random_at(key_, position_++); }

  // Returns a number in [0, bound).
  std::uint64_t below(std::uint64_t bound) {
    __extension__ using Wide = unsigned __int128;
    return static_cast<std::uint64_t>((static_cast<Wide>(bits()) * bound) >> 64U);
  }

  // Returns a number in [0, 1).
  float uniform() { return static_cast<float>(bits() >> 40U) * 0x1p-24F; }

  // Returns a number from the normal distribution with mean 0 and variance 1.
  float normal() {
    const float radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi_v<float> * uniform());
  }

 private:
  std::uint64_t key_;
  std::uint64_t position_ = 0;
};

}  // namespace stoker
