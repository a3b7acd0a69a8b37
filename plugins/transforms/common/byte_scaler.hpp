// Resamples planes of bytes in fixed point, so that every instruction set gives the same result.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "common/taps.hpp"

namespace transforms {

class ByteScaler {
 public:
  // `across` and `down` must outlive the scaler. Tests turn `uses_simd` off.
  ByteScaler(const Taps& across, const Taps& down, bool uses_simd = true);

  // `from` is the first of `rows` rows that are `pitch` apart. Anything before `limit` may be read.
  void scale(const std::uint8_t* from, std::size_t pitch, std::size_t rows,
             const std::uint8_t* limit, std::uint8_t* to);

 private:
  void plan_blocks();
  void scale_row(const std::uint8_t* from, std::uint8_t* to) const;
  void mix_rows(std::size_t output, std::uint8_t* to) const;
  // These two need AVX2.
  void scale_four_rows(const std::uint8_t* from, std::size_t pitch, std::uint8_t* to) const;
  void mix_rows_quickly(std::size_t output, std::uint8_t* to) const;

  const Taps* across_;
  const Taps* down_;
  std::vector<std::int16_t> across_weights_;
  std::vector<std::int16_t> down_weights_;
  std::size_t width_;
  std::size_t pitch_;  // of `narrowed_`
  bool has_simd_;

  // A block is eight neighbouring outputs. Each half takes its inputs from one run of 16 bytes.
  struct Block {
    std::array<std::size_t, 2> firsts;
    std::array<std::int8_t, 32> picks;
  };
  std::vector<Block> blocks_;  // none if the inputs lie too far apart
  std::vector<std::int16_t> block_weights_;
  std::vector<std::uint8_t> narrowed_;  // the rows at their new width
};

}  // namespace transforms
