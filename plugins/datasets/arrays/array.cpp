#include "arrays/array.hpp"

#include <stoker/plugin.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "common/bytes.hpp"
#include "common/streaming.hpp"

namespace datasets {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class Word, class Swap>
void swap_each(std::byte* data, std::size_t bytes, Swap swap) {
  for (std::byte* at = data; at != data + bytes; at += sizeof(Word)) {
    Word word = 0;
    std::memcpy(&word, at, sizeof(Word));
    word = swap(word);
    std::memcpy(at, &word, sizeof(Word));
  }
}

void swap_bytes(std::byte* data, std::size_t bytes, DLDataType dtype) {
  const unsigned bits = dtype.code == kDLComplex ? dtype.bits / 2U : dtype.bits;
  if (bits == 16) {
    swap_each<std::uint16_t>(data, bytes, [](auto word) { return __builtin_bswap16(word); });
  } else if (bits == 32) {
    swap_each<std::uint32_t>(data, bytes, [](auto word) { return __builtin_bswap32(word); });
  } else if (bits == 64) {
    swap_each<std::uint64_t>(data, bytes, [](auto word) { return __builtin_bswap64(word); });
  }
}

// A double can't overflow here, and is exact for any real file.
double element_bytes(const ElementType& type, const stoker::Shape& shape) {
  auto bytes = static_cast<double>(type.bytes());
  for (const std::int64_t extent : shape) {
    bytes *= static_cast<double>(extent);
  }
  return bytes;
}

void append_utf8(std::uint64_t letter, std::string& text) {
  constexpr std::array<unsigned, 4> leads{0, 0xC0, 0xE0, 0xF0};
  const std::size_t more =
      (letter >= 0x80 ? 1U : 0U) + (letter >= 0x800 ? 1U : 0U) + (letter >= 0x10000 ? 1U : 0U);
  text += static_cast<char>(leads[more] | letter >> (6 * more));
  for (std::size_t left = more; left-- > 0;) {
    text += static_cast<char>(0x80U | (letter >> (6 * left) & 0x3FU));
  }
}

}  // namespace

std::uint64_t ArrayHeader::file_bytes() const {
  return bytes + static_cast<std::uint64_t>(std::min(0x1p63, element_bytes(type, shape)));
}

Array::Array(ElementType type, stoker::Shape shape, bool is_fortran, std::string_view elements)
    : type_(type),
      shape_(std::move(shape)),
      is_fortran_(is_fortran && shape_.size() > 1),
      elements_(elements) {
  if (shape_.size() > STOKER_MAX_AXES + 1) {
    refuse("has {} axes, and a sample may have {}; reshape it", shape_.size(),
           int{STOKER_MAX_AXES});
  }
  const double promised = element_bytes(type_, shape_);
  if (promised != static_cast<double>(elements.size())) {
    const std::string sizes = fmt::format("its shape {} takes {:.0f} bytes, and it holds {}",
                                          stoker::shape_text(shape_), promised, elements.size());
    if (promised > static_cast<double>(elements.size())) {
      refuse_truncated(sizes);
    }
    refuse("is longer than its header says: {}; save it again, as one array", sizes);
  }
  row_bytes_ = rows() > 0 ? elements.size() / rows() : 0;
}

void Array::gather_fortran_row(std::uint64_t row, std::byte* to) const {
  const std::size_t width = type_.bytes();
  std::array<std::uint64_t, STOKER_MAX_AXES + 2> strides{1};
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    strides[axis + 1] = strides[axis] * static_cast<std::uint64_t>(shape_[axis]);
  }
  std::array<std::int64_t, STOKER_MAX_AXES + 1> place{};
  std::uint64_t element = row;
  for (std::byte* end = to + row_bytes_; to != end; to += width) {
    std::memcpy(to, elements_.data() + element * width, width);
    for (std::size_t axis = shape_.size() - 1; axis > 0; --axis) {
      element += strides[axis];
      if (++place[axis] < shape_[axis]) {
        break;
      }
      place[axis] = 0;
      element -= strides[axis + 1];
    }
  }
}

void Array::copy_row(std::uint64_t row, std::byte* to, bool is_cold) const {
  if (is_fortran_) {
    gather_fortran_row(row, to);
  } else if (row_bytes_ > 0 && is_cold && !type_.is_swapped) {
    copy_to_cold(elements_.substr(row * row_bytes_, row_bytes_), to);
  } else if (row_bytes_ > 0) {
    std::memcpy(to, elements_.data() + row * row_bytes_, row_bytes_);
  }
  if (type_.is_swapped) {
    swap_bytes(to, row_bytes_, type_.dtype);
  }
}

std::int64_t Array::integer_at(std::uint64_t element) const {
  const std::string_view stored = elements_.substr(element * type_.bytes(), type_.bytes());
  const std::uint64_t bits = type_.is_swapped ? big_endian(stored) : little_endian(stored);
  const unsigned spare = type_.dtype.code == kDLInt ? 64U - type_.dtype.bits : 0;
  return static_cast<std::int64_t>(bits << spare) >> spare;
}

std::string Array::text_at(std::uint64_t element) const {
  std::string text;
  const std::string_view stored = elements_.substr(element * type_.bytes(), type_.bytes());
  for (std::size_t at = 0; at < stored.size(); at += type_.letter_bytes) {
    const std::string_view bytes = stored.substr(at, type_.letter_bytes);
    const std::uint64_t letter = type_.is_swapped ? big_endian(bytes) : little_endian(bytes);
    if (letter != 0 && type_.letter_bytes == 1) {
      text += bytes;
    } else if (letter != 0) {
      append_utf8(letter, text);
    }
  }
  return text;
}

}  // namespace datasets
