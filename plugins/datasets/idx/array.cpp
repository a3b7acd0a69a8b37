#include "array.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>

#include "common/bytes.hpp"

namespace idx {
namespace {

constexpr std::size_t magic_bytes = 4;
constexpr std::size_t extent_bytes = 4;

std::optional<DLDataType> element_type(std::byte code) {
  switch (std::to_integer<int>(code)) {
    case 0x08: return stoker::u8;
    case 0x09: return stoker::i8;
    case 0x0B: return stoker::i16;
    case 0x0C: return stoker::i32;
    case 0x0D: return stoker::f32;
    case 0x0E: return stoker::f64;
    default: return std::nullopt;
  }
}

std::int64_t big_endian(std::span<const std::byte> bytes) {
  return static_cast<std::int64_t>(datasets::big_endian(datasets::text_of(bytes)));
}

}  // namespace

Array::Array(std::span<const std::byte> file, const std::string& path, const char* option) {
  const auto refuse = [&](const std::string& why) {
    return stoker::BadInput(path + " " + why, option);
  };
  const auto truncated = [&](const std::string& detail) {
    return refuse(fmt::format("is truncated: {}; copy or download it again", detail));
  };
  const std::string_view text = datasets::text_of(file);
  const bool zeros_first = text.substr(0, 2).find_first_not_of('\0') == std::string_view::npos;
  if (zeros_first && file.size() < magic_bytes) {
    throw truncated("it ends inside its header");
  }
  const std::optional<DLDataType> dtype = zeros_first ? element_type(file[2]) : std::nullopt;
  if (!dtype || file[3] == std::byte{0}) {
    throw refuse(fmt::format(
        "is not an IDX file: {}; give a file like train-images-idx3-ubyte, plain or gzipped",
        datasets::guess_kind(text, "it does not start with the IDX magic number")));
  }
  dtype_ = *dtype;
  const auto axes = std::to_integer<std::size_t>(file[3]);
  if (file.size() < magic_bytes + axes * extent_bytes) {
    throw truncated("it ends inside its header");
  }

  stoker::Shape shape;
  double promised = dtype_.bits / 8.0;  // a double can't overflow, and is exact for any real file
  for (std::size_t axis = 0; axis < axes; ++axis) {
    shape.push_back(big_endian(file.subspan(magic_bytes + axis * extent_bytes, extent_bytes)));
    promised *= static_cast<double>(shape.back());
  }
  elements_ = file.subspan(magic_bytes + axes * extent_bytes);
  const std::string sizes = fmt::format("its header's shape {} takes {:.0f} bytes, and it holds {}",
                                        stoker::shape_text(shape), promised, elements_.size());
  if (static_cast<double>(elements_.size()) < promised) {
    throw truncated(sizes);
  }
  if (static_cast<double>(elements_.size()) != promised) {
    throw refuse(fmt::format(
        "is longer than its header says: {}; write it again with the right header", sizes));
  }
  samples_ = static_cast<std::uint64_t>(shape.front());
  sample_shape_.assign(shape.begin() + 1, shape.end());
  sample_bytes_ = samples_ > 0 ? elements_.size() / samples_ : 0;
}

void Array::copy_sample(std::uint64_t index, std::span<std::byte> to) const {
  std::memcpy(to.data(), elements_.data() + index * sample_bytes_, sample_bytes_);
  const std::size_t width = dtype_.bits / 8U;
  if (width > 1 && std::endian::native == std::endian::little) {
    for (std::byte* element = to.data(); element != to.data() + sample_bytes_; element += width) {
      std::reverse(element, element + width);
    }
  }
}

std::int64_t Array::label(std::uint64_t index) const {
  const std::int64_t value = big_endian(elements_.subspan(index * sample_bytes_, sample_bytes_));
  const std::int64_t values = std::int64_t{1} << dtype_.bits;
  return dtype_.code == kDLInt && value >= values / 2 ? value - values : value;
}

}  // namespace idx
