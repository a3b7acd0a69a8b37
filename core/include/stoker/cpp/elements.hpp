// Elements whose type is known only at run time.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <stoker/cpp/tensor.hpp>
#include <type_traits>

namespace stoker {

// Float16 and BFloat16 round to the nearest value, and to even on a tie.
class Float16 {
 public:
  explicit Float16(float value) {
    const auto size = std::bit_cast<std::uint32_t>(std::abs(value));
    std::uint32_t bits = std::isnan(value) ? 0x7E00 : 0x7C00;
    if (std::abs(value) < 0x1p-14F) {
      bits = static_cast<std::uint32_t>(std::nearbyint(std::abs(value) * 0x1p24F));
    } else if (std::abs(value) < 0x1p16F) {
      bits = (size - 0x38000000U + 0xFFFU + (size >> 13U & 1U)) >> 13U;
    }
    bits_ = static_cast<std::uint16_t>(bits | (std::signbit(value) ? 0x8000U : 0U));
  }

  explicit operator float() const {
    const std::uint32_t size = (bits_ & 0x7FFFU) << 13U;
    const float value = size >= 0x0F800000U ? std::bit_cast<float>(size | 0x7F800000U)
                                            : std::bit_cast<float>(size) * 0x1p112F;
    return (bits_ & 0x8000U) != 0 ? -value : value;
  }

 private:
  std::uint16_t bits_;
};

class BFloat16 {
 public:
  explicit BFloat16(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    bits_ = static_cast<std::uint16_t>(
        std::isnan(value) ? 0x7FC0 : (bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U);
  }

  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits_} << 16U); }

 private:
  std::uint16_t bits_;
};

// Calls `visit` with a std::type_identity of the C++ type, which is a byte for a bool. Returns
// false if `dtype` is not a type of real numbers.
template <class Visit>
bool visit_dtype(DLDataType dtype, Visit visit) {
  const auto is = [&]<class T>(DLDataType candidate, std::type_identity<T> type) {
    return same_dtype(dtype, candidate) && (visit(type), true);
  };
  const auto is_among = [&]<class... Types>(Types... /*examples*/) {
    return (is(dtype_of<Types>, std::type_identity<Types>()) || ...);
  };
  return is_among(float{}, double{}, std::uint8_t{}, std::int8_t{}, std::uint16_t{}, std::int16_t{},
                  std::uint32_t{}, std::int32_t{}, std::uint64_t{}, std::int64_t{}) ||
         is(boolean, std::type_identity<std::uint8_t>()) ||
         is(f16, std::type_identity<Float16>()) || is(bf16, std::type_identity<BFloat16>());
}

template <class T>
double as_double(T element) {
  return static_cast<double>(
      static_cast<std::conditional_t<std::is_arithmetic_v<T>, T, float>>(element));
}

// Says whether `value` is within T's range. For an integer type, the fraction is cut off first.
template <class T>
bool fits(double value) {
  if constexpr (std::is_integral_v<T>) {
    return std::trunc(value) >= static_cast<double>(std::numeric_limits<T>::min()) &&
           value < static_cast<double>(std::numeric_limits<T>::max()) + 1;
  } else {
    return !std::isfinite(value) ||
           std::isfinite(as_double(
               T(static_cast<std::conditional_t<std::is_arithmetic_v<T>, T, float>>(value))));
  }
}

template <class T>
T from_double(double value) {
  return T(static_cast<std::conditional_t<std::is_arithmetic_v<T>, T, float>>(value));
}

// Returns `value` as one element's bytes, or no bytes if the type can't hold it. Floats may round.
inline std::vector<std::byte> element_of(double value, DLDataType dtype) {
  std::vector<std::byte> bytes(value == 0 ? dtype.bits / 8U : 0);
  visit_dtype(dtype, [&]<class T>(std::type_identity<T> /*type*/) {
    if (fits<T>(value) && (!std::is_integral_v<T> || std::trunc(value) == value)) {
      const T element = from_double<T>(value);
      const std::span<const std::byte> stored = std::as_bytes(std::span(&element, 1));
      bytes.assign(stored.begin(), stored.end());
    }
  });
  return bytes;
}

}  // namespace stoker
