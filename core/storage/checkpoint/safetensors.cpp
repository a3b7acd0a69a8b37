#include "storage/checkpoint/safetensors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <stoker/cpp/tensor.hpp>

#include "foundation/base/failure.hpp"
#include "foundation/base/json.hpp"

namespace stoker::checkpoint {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

// DLPack has kDLBool only since 0.8, and the 8-bit floats since 1.1.
constexpr std::uint8_t dlpack_bool = 6;
constexpr std::uint8_t dlpack_float8_e4m3fn = 10;
constexpr std::uint8_t dlpack_float8_e5m2 = 12;
constexpr std::size_t length_bytes = sizeof(std::uint64_t);

struct ElementType {
  std::string_view name;
  std::uint8_t code;
  std::uint8_t bits;
  std::uint64_t exponent_mask = 0;  // a value with all of these bits set is not finite
};

constexpr std::array<ElementType, 16> element_types{{
    {"F64", kDLFloat, 64, 0x7FF0'0000'0000'0000},
    {"F32", kDLFloat, 32, 0x7F80'0000},
    {"F16", kDLFloat, 16, 0x7C00},
    {"BF16", kDLBfloat, 16, 0x7F80},
    {"F8_E4M3", dlpack_float8_e4m3fn, 8, 0x7F},
    {"F8_E5M2", dlpack_float8_e5m2, 8, 0x7C},
    {"C64", kDLComplex, 64, 0x7F80'0000},
    {"I64", kDLInt, 64},
    {"I32", kDLInt, 32},
    {"I16", kDLInt, 16},
    {"I8", kDLInt, 8},
    {"U64", kDLUInt, 64},
    {"U32", kDLUInt, 32},
    {"U16", kDLUInt, 16},
    {"U8", kDLUInt, 8},
    {"BOOL", dlpack_bool, 8},
}};

const ElementType* element_type(DLDataType dtype) {
  const auto* found = std::ranges::find_if(element_types, [&](const ElementType& type) {
    return type.code == dtype.code && type.bits == dtype.bits && dtype.lanes == 1;
  });
  return found == element_types.end() ? nullptr : found;
}

std::uint64_t byte_count(DLDataType dtype, const std::vector<std::int64_t>& shape) {
  std::uint64_t bytes = dtype.bits / 8U;
  for (const std::int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes)) {
      throw failed("a tensor has an impossible shape");
    }
  }
  return bytes;
}

template <class Word>
bool any_has_all_bits(std::string_view bytes, std::uint64_t mask) {
  unsigned found = 0;
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(Word)) {
    Word word = 0;
    std::memcpy(&word, bytes.data() + at, sizeof(Word));
    found |= (word & static_cast<Word>(mask)) == static_cast<Word>(mask) ? 1U : 0U;
  }
  return found != 0;
}

Tensor parse_tensor(const std::string& name, const Value& described, std::string_view data) {
  const auto* type =
      std::ranges::find(element_types, described["dtype"].text(), &ElementType::name);
  const std::vector<Value>& range = described["data_offsets"].items();
  if (type == element_types.end() || range.size() != 2) {
    throw failed(fmt::format("the tensor '{}' has an unknown type or no place", name));
  }
  Tensor tensor{name, {type->code, type->bits, 1}, {}, {}};
  for (const Value& extent : described["shape"].items()) {
    tensor.shape.push_back(extent.integer());
  }
  const std::uint64_t begin = range[0].count();
  const std::uint64_t end = range[1].count();
  if (begin > end || end > data.size() || end - begin != byte_count(tensor.dtype, tensor.shape)) {
    throw failed(fmt::format("the tensor '{}' doesn't fit its place in the file", name));
  }
  tensor.bytes = data.substr(begin, end - begin);
  return tensor;
}

}  // namespace

std::span<char> TensorFile::allocate(const std::string& name, const DLTensor& like) {
  if (element_type(like.dtype) == nullptr) {
    throw failed(
        fmt::format("cannot save the tensor '{}': safetensors has no such element type", name));
  }
  if (!names_.insert(name).second) {
    throw failed(fmt::format("cannot save the tensor '{}': the name is taken", name));
  }
  std::vector<std::int64_t> shape(like.shape, like.shape + like.ndim);
  const std::uint64_t bytes = byte_count(like.dtype, shape);
  char* data = other_memory_ != nullptr ? other_memory_->allocate(bytes) : nullptr;
  if (data == nullptr) {
    data = memory_.emplace_back(std::make_unique_for_overwrite<char[]>(bytes)).get();
  }
  copies_.push_back({name, like.dtype, std::move(shape), {data, bytes}});
  return {data, bytes};
}

void TensorFile::add(const std::string& name, const DLTensor& tensor) {
  if (tensor.device.device_type != kDLCPU || !is_contiguous(tensor)) {
    throw failed(fmt::format(
        "cannot save the tensor '{}': it must be contiguous, and in host memory", name));
  }
  const std::span<char> copy = allocate(name, tensor);
  std::copy_n(static_cast<const char*>(tensor.data) + tensor.byte_offset, copy.size(), copy.data());
}

void TensorFile::take_all_from(TensorFile other) {
  names_.merge(other.names_);
  std::ranges::move(other.copies_, std::back_inserter(copies_));
  std::ranges::move(other.memory_, std::back_inserter(memory_));
}

bool Tensor::is_finite() const {
  const std::uint64_t mask = element_type(dtype)->exponent_mask;
  switch (mask == 0 ? 0 : dtype.code == kDLComplex ? dtype.bits / 2 : dtype.bits) {
    case 8: return !any_has_all_bits<std::uint8_t>(bytes, mask);
    case 16: return !any_has_all_bits<std::uint16_t>(bytes, mask);
    case 32: return !any_has_all_bits<std::uint32_t>(bytes, mask);
    case 64: return !any_has_all_bits<std::uint64_t>(bytes, mask);
    default: return true;
  }
}

// The format allows no gaps, so the widest elements go first to keep every tensor aligned.
void sort_as_stored(std::vector<Tensor>& tensors) {
  std::sort(tensors.begin(), tensors.end(), [](const Tensor& a, const Tensor& b) {
    return a.dtype.bits != b.dtype.bits ? a.dtype.bits > b.dtype.bits : a.name < b.name;
  });
}

std::vector<std::string_view> TensorFile::pieces() {
  sort_as_stored(copies_);
  Value described = Value::table();
  std::uint64_t offset = 0;
  for (const Tensor& copy : copies_) {
    const std::array<std::uint64_t, 2> range{offset, offset + copy.bytes.size()};
    described.set(copy.name, Value::table({{"dtype", element_type(copy.dtype)->name},
                                           {"shape", Value::list_of(copy.shape)},
                                           {"data_offsets", Value::list_of(range)}}));
    offset = range[1];
  }
  std::string json = to_json(described);
  json.append((length_bytes - json.size() % length_bytes) % length_bytes, ' ');
  const std::uint64_t length = json.size();
  header_.assign(reinterpret_cast<const char*>(&length), length_bytes);
  header_ += json;

  std::vector<std::string_view> all{header_};
  for (const Tensor& copy : copies_) {
    all.emplace_back(copy.bytes);
  }
  return all;
}

std::vector<Tensor> parse_safetensors(std::string_view file) {
  std::uint64_t length = 0;
  if (file.size() >= length_bytes) {
    std::memcpy(&length, file.data(), length_bytes);
    file.remove_prefix(length_bytes);
  }
  const std::optional<Value> header =
      length <= file.size() ? parse_json(file.substr(0, length)) : std::nullopt;
  if (!header || !header->is(Value::Type::table)) {
    throw failed("it has no safetensors header");
  }
  std::vector<Tensor> tensors;
  for (const auto& [name, described] : header->entries()) {
    if (name != "__metadata__") {
      tensors.push_back(parse_tensor(name, described, file.substr(length)));
    }
  }
  return tensors;
}

}  // namespace stoker::checkpoint
