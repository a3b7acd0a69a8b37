#include "common/byte_scaler.hpp"

#include <algorithm>
#include <cstring>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace transforms {
namespace {

constexpr int fraction_bits = 14;
constexpr int one_half = 1 << (fraction_bits - 1);
constexpr std::size_t block_width = 8;
constexpr std::size_t run_bytes = 16;
constexpr std::size_t vector_bytes = 32;

// Rounds the weights' running sum, so that they add up to 1 and a flat colour is unchanged.
std::vector<std::int16_t> in_fixed_point(const Taps& taps) {
  std::vector<std::int16_t> fixed(taps.weights.size());
  for (std::size_t start = 0; start < fixed.size(); start += taps.stride) {
    double sum = 1;  // so that it stays positive, and rounds by truncation
    int before = 1 << fraction_bits;
    for (std::size_t at = start; at < start + taps.stride; ++at) {
      sum += taps.weights[at];
      const int rounded = (static_cast<int>(sum * (2 << fraction_bits)) + 1) / 2;
      fixed[at] = static_cast<std::int16_t>(rounded - before);
      before = rounded;
    }
  }
  return fixed;
}

std::uint8_t weighted(const std::uint8_t* values, std::size_t pitch, const std::int16_t* weights,
                      std::size_t count) {
  int sum = one_half;
  for (std::size_t tap = 0; tap < count; ++tap) {
    sum += values[tap * pitch] * weights[tap];
  }
  return static_cast<std::uint8_t>(std::clamp(sum >> fraction_bits, 0, 255));
}

}  // namespace

#if defined(__x86_64__)
// Intrinsics are needed, since portable vectors have no byte shuffle or paired multiply-add.
#define WITH_AVX2 __attribute__((target("avx2")))
namespace {

bool has_avx2() { return __builtin_cpu_supports("avx2"); }

WITH_AVX2 __m256i load(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

WITH_AVX2 __m256i add_products(__m256i sums, __m256i pairs, __m256i weights) {
  return reinterpret_cast<__m256i>(reinterpret_cast<__v8si>(sums) +
                                   reinterpret_cast<__v8si>(_mm256_madd_epi16(pairs, weights)));
}

// Each 128-bit half of the result has four bytes from the same half of each of the sums.
WITH_AVX2 __m256i as_bytes(const __m256i (&sums)[4]) {
  return _mm256_packus_epi16(_mm256_packs_epi32(_mm256_srai_epi32(sums[0], fraction_bits),
                                                _mm256_srai_epi32(sums[1], fraction_bits)),
                             _mm256_packs_epi32(_mm256_srai_epi32(sums[2], fraction_bits),
                                                _mm256_srai_epi32(sums[3], fraction_bits)));
}

}  // namespace

WITH_AVX2 void ByteScaler::scale_four_rows(const std::uint8_t* from, std::size_t pitch,
                                           std::uint8_t* to) const {
  const __m256i half = _mm256_set1_epi32(one_half);
  const std::int16_t* weights = block_weights_.data();
  const std::size_t taps = across_->stride;
  const std::size_t to_pitch = pitch_;
  for (const Block& block : blocks_) {
    const __m256i picks = load(block.picks.data());
    __m256i sums[4] = {half, half, half, half};
    for (std::size_t tap = 0; tap < taps; tap += 2, weights += 2 * block_width) {
#pragma GCC unroll 4
      for (std::size_t row = 0; row < 4; ++row) {
        const std::uint8_t* start = from + row * pitch + tap;
        const __m256i runs =
            _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(start + block.firsts[1]),
                                reinterpret_cast<const __m128i*>(start + block.firsts[0]));
        sums[row] = add_products(sums[row], _mm256_shuffle_epi8(runs, picks), load(weights));
      }
    }
    alignas(vector_bytes) std::array<std::uint64_t, 4> rows;
    _mm256_store_si256(
        reinterpret_cast<__m256i*>(rows.data()),
        _mm256_permutevar8x32_epi32(as_bytes(sums), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
#pragma GCC unroll 4
    for (std::size_t row = 0; row < 4; ++row) {
      std::memcpy(to + row * to_pitch, &rows[row], block_width);
    }
    to += block_width;
  }
}

WITH_AVX2 void ByteScaler::mix_rows_quickly(std::size_t output, std::uint8_t* to) const {
  const __m256i half = _mm256_set1_epi32(one_half);
  const __m256i zero = _mm256_setzero_si256();
  const std::uint8_t* from = &narrowed_[down_->firsts[output] * pitch_];
  const std::int16_t* weights = &down_weights_[output * down_->stride];
  const std::size_t taps = down_->counts[output];
  const std::size_t width = width_;
  const std::size_t pitch = pitch_;
  for (std::size_t next = 0; next < width; next += vector_bytes) {
    const std::size_t left = std::min(next, width - vector_bytes);  // the last one overlaps
    __m256i sums[4] = {half, half, half, half};
    for (std::size_t tap = 0; tap < taps; tap += 2) {
      std::int32_t pair = 0;
      std::memcpy(&pair, weights + tap, sizeof(pair));
      const __m256i both = _mm256_set1_epi32(pair);
      const __m256i upper = load(from + tap * pitch + left);
      const __m256i lower = load(from + (tap + 1) * pitch + left);
      const __m256i front = _mm256_unpacklo_epi8(upper, lower);
      const __m256i back = _mm256_unpackhi_epi8(upper, lower);
      sums[0] = add_products(sums[0], _mm256_unpacklo_epi8(front, zero), both);
      sums[1] = add_products(sums[1], _mm256_unpackhi_epi8(front, zero), both);
      sums[2] = add_products(sums[2], _mm256_unpacklo_epi8(back, zero), both);
      sums[3] = add_products(sums[3], _mm256_unpackhi_epi8(back, zero), both);
    }
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + left), as_bytes(sums));
  }
}
#else
namespace {
bool has_avx2() { return false; }
}  // namespace

void ByteScaler::scale_four_rows(const std::uint8_t* from, std::size_t pitch,
                                 std::uint8_t* to) const {
  for (std::size_t row = 0; row < 4; ++row) {
    scale_row(from + row * pitch, to + row * pitch_);
  }
}
void ByteScaler::mix_rows_quickly(std::size_t output, std::uint8_t* to) const {
  mix_rows(output, to);
}
#endif

ByteScaler::ByteScaler(const Taps& across, const Taps& down, bool uses_simd)
    : across_(&across),
      down_(&down),
      across_weights_(in_fixed_point(across)),
      down_weights_(in_fixed_point(down)),
      width_(across.firsts.size()),
      pitch_((width_ + block_width - 1) / block_width * block_width),
      has_simd_(uses_simd && has_avx2()) {
  if (has_simd_) {
    plan_blocks();
  }
}

void ByteScaler::plan_blocks() {
  constexpr std::int8_t gives_zero = -1;
  const std::size_t taps = across_->stride;
  blocks_.resize(pitch_ / block_width);
  block_weights_.resize(pitch_ * taps);
  for (std::size_t output = 0; output < width_; ++output) {
    const std::size_t lane = output % block_width;
    Block& block = blocks_[output / block_width];
    const std::size_t first = block.firsts[lane / 4] = across_->firsts[output / 4 * 4];
    const std::size_t offset = across_->firsts[output] - first;
    if (offset + 2 > run_bytes) {
      blocks_.clear();
      return;
    }
    const std::array<std::int8_t, 4> pair{static_cast<std::int8_t>(offset), gives_zero,
                                          static_cast<std::int8_t>(offset + 1), gives_zero};
    std::ranges::copy(pair, &block.picks[4 * lane]);
    for (std::size_t tap = 0; tap < taps; tap += 2) {
      std::copy_n(&across_weights_[output * taps + tap], 2,
                  &block_weights_[(output - lane) * taps + tap * block_width + 2 * lane]);
    }
  }
}

void ByteScaler::scale_row(const std::uint8_t* from, std::uint8_t* to) const {
  for (std::size_t output = 0; output < width_; ++output) {
    to[output] = weighted(from + across_->firsts[output], 1,
                          &across_weights_[output * across_->stride], across_->counts[output]);
  }
}

void ByteScaler::mix_rows(std::size_t output, std::uint8_t* to) const {
  const std::uint8_t* from = &narrowed_[down_->firsts[output] * pitch_];
  for (std::size_t column = 0; column < width_; ++column) {
    to[column] = weighted(from + column, pitch_, &down_weights_[output * down_->stride],
                          down_->counts[output]);
  }
}

void ByteScaler::scale(const std::uint8_t* from, std::size_t pitch, std::size_t rows,
                       const std::uint8_t* limit, std::uint8_t* to) {
  narrowed_.resize((rows + 1) * pitch_);  // an odd tap's partner may lie below the last row
  const std::size_t reach = across_->firsts.back() + across_->stride + run_bytes;
  const auto readable = static_cast<std::size_t>(limit - from);
  for (std::size_t row = 0; row < rows;) {
    const std::size_t top = rows >= 4 ? std::min(row, rows - 4) : 0;
    if (!blocks_.empty() && rows >= 4 && (top + 3) * pitch + reach <= readable) {
      scale_four_rows(from + top * pitch, pitch, &narrowed_[top * pitch_]);
      row = top + 4;
    } else {
      scale_row(from + row * pitch, &narrowed_[row * pitch_]);
      ++row;
    }
  }
  for (std::size_t output = 0; output < down_->firsts.size(); ++output, to += width_) {
    if (has_simd_ && width_ >= vector_bytes) {
      mix_rows_quickly(output, to);
    } else {
      mix_rows(output, to);
    }
  }
}

}  // namespace transforms
