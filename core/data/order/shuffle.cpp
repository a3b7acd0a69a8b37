#include "data/order/shuffle.hpp"

#include <stoker/abi/random.h>

#include <algorithm>
#include <bit>

#include "foundation/base/failure.hpp"

namespace stoker::data {

Shuffle::Shuffle(std::uint64_t key, std::uint64_t count) : count_(count) {
  // With fewer bits, six rounds would make some orders of a tiny set far likelier than others.
  constexpr unsigned fewest_bits = 8;
  const unsigned bits = std::max(fewest_bits, static_cast<unsigned>(std::bit_width(count - 1)));
  low_bits_ = bits / 2;
  high_bits_ = bits - low_bits_;
  for (std::size_t round = 0; round < round_keys_.size(); ++round) {
    round_keys_[round] = stoker_random_at(key, round);
  }
}

std::uint64_t Shuffle::operator()(std::uint64_t position) const {
  invariant(position < count_, "a position lies within its set");
  do {
    std::uint64_t low = position & ((std::uint64_t{1} << low_bits_) - 1);
    std::uint64_t high = position >> low_bits_;
    for (std::size_t round = 0; round < round_keys_.size(); round += 2) {
      high ^= stoker_random_at(round_keys_[round], low) >> (64 - high_bits_);
      low ^= stoker_random_at(round_keys_[round + 1], high) >> (64 - low_bits_);
    }
    position = (high << low_bits_) | low;
  } while (position >= count_);
  return position;
}

std::uint64_t Shuffle::position_of(std::uint64_t value) const {
  invariant(value < count_, "an index lies within its set");
  do {
    std::uint64_t low = value & ((std::uint64_t{1} << low_bits_) - 1);
    std::uint64_t high = value >> low_bits_;
    for (std::size_t round = round_keys_.size(); round > 0; round -= 2) {
      low ^= stoker_random_at(round_keys_[round - 1], high) >> (64 - low_bits_);
      high ^= stoker_random_at(round_keys_[round - 2], low) >> (64 - high_bits_);
    }
    value = (high << low_bits_) | low;
  } while (value >= count_);
  return value;
}

}  // namespace stoker::data
