#include "storage/checkpoint/shards.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "foundation/base/failure.hpp"
#include "foundation/base/text.hpp"

namespace stoker::checkpoint {
namespace {

constexpr std::string_view shard_infix = ".shard-";

struct Placement {
  std::string name;
  std::vector<std::int64_t> offsets{};
  std::vector<std::int64_t> whole{};
};

std::optional<Placement> placement_in(const std::string& name) {
  const std::size_t bracket = name.rfind('[');
  if (bracket == std::string::npos || !name.ends_with(']')) {
    return std::nullopt;
  }
  Placement placement{name.substr(0, bracket)};
  for (const std::string& axis : split(name.substr(bracket + 1, name.size() - bracket - 2), ',')) {
    const auto offset = parse_count(axis.substr(0, axis.find(':')));
    const auto whole = parse_count(axis.substr(axis.find('/') + 1));
    if (!offset || !whole || axis.find('/') == std::string::npos) {
      return std::nullopt;
    }
    placement.offsets.push_back(static_cast<std::int64_t>(*offset));
    placement.whole.push_back(static_cast<std::int64_t>(*whole));
  }
  return placement;
}

std::int64_t product_of(Extents extents) {
  return std::reduce(extents.begin(), extents.end(), std::int64_t{1}, std::multiplies());
}

struct Box {
  Extents offsets;
  Extents extents;

  Box inner() const { return {offsets.subspan(1), extents.subspan(1)}; }
  bool operator==(const Box& other) const {
    return std::ranges::equal(offsets, other.offsets) && std::ranges::equal(extents, other.extents);
  }
};

// Copies the elements that lie in both boxes, and returns their number.
std::int64_t copy_overlap(Box from, const char* source, Box to, char* target, std::int64_t width) {
  if (from.extents.empty()) {
    std::copy_n(source, width, target);
    return 1;
  }
  const std::int64_t begin = std::max(from.offsets[0], to.offsets[0]);
  const std::int64_t end =
      std::min(from.offsets[0] + from.extents[0], to.offsets[0] + to.extents[0]);
  const std::int64_t source_row = product_of(from.inner().extents) * width;
  const std::int64_t target_row = product_of(to.inner().extents) * width;
  std::int64_t copied = 0;
  for (std::int64_t row = begin; row < end; ++row) {
    const char* rows = source + (row - from.offsets[0]) * source_row;
    char* place = target + (row - to.offsets[0]) * target_row;
    if (from.inner() == to.inner()) {
      std::copy_n(rows, (end - begin) * source_row, place);
      return (end - begin) * source_row / width;
    }
    copied += copy_overlap(from.inner(), rows, to.inner(), place, width);
  }
  return copied;
}

}  // namespace

std::string stem_for_shards(const std::string& stem, unsigned rank) {
  return fmt::format("{}{}{}", stem, shard_infix, rank);
}

std::string_view sharded_stem_in(std::string_view stem) {
  const std::size_t at = stem.rfind(shard_infix);
  const bool has_number =
      at != std::string_view::npos && parse_count(stem.substr(at + shard_infix.size()));
  return has_number ? stem.substr(0, at) : "";
}

std::string shard_name(const std::string& name, Extents offsets, Extents shape, Extents whole) {
  std::vector<std::string> axes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (offsets[axis] < 0 || shape[axis] > whole[axis] - offsets[axis]) {
      throw failed(fmt::format("cannot save the tensor '{}': its shard lies outside it", name));
    }
    axes.push_back(
        fmt::format("{}:{}/{}", offsets[axis], offsets[axis] + shape[axis], whole[axis]));
  }
  return axes.empty() ? name : fmt::format("{}[{}]", name, join(axes, ","));
}

std::string whole_name(const std::string& name) {
  return placement_in(name).value_or(Placement{name}).name;
}

const Tensor* WholeTensor::in_one_piece() const {
  const auto found = std::ranges::find_if(
      shards, [&](const Shard& shard) { return shard.tensor->shape == shape; });
  return found == shards.end() ? nullptr : found->tensor;
}

std::uint64_t WholeTensor::bytes() const {
  return static_cast<std::uint64_t>(product_of(shape)) * dtype.bits / 8;
}

void WholeTensor::read(Extents offsets, Extents extents, char* into) const {
  std::int64_t copied = 0;
  for (const Shard& shard : extents.size() == shape.size() ? shards : std::vector<Shard>()) {
    copied += copy_overlap({shard.offsets, shard.tensor->shape}, shard.tensor->bytes.data(),
                           {offsets, extents}, into, dtype.bits / 8);
  }
  if (copied != product_of(extents)) {
    throw failed(fmt::format("the stored shards of '{}' don't make up the wanted slice", name));
  }
}

void Group::add(const std::vector<Tensor>& file, bool may_have_shards) {
  for (const Tensor& tensor : file) {
    const Placement in_full{tensor.name, std::vector<std::int64_t>(tensor.shape.size()),
                            tensor.shape};
    const Placement place = may_have_shards ? placement_in(tensor.name).value_or(in_full) : in_full;
    const auto [position, is_new] = positions_.emplace(place.name, tensors_.size());
    if (is_new) {
      tensors_.push_back({place.name, tensor.dtype, place.whole, {}});
    }
    WholeTensor& whole = tensors_[position->second];
    if (whole.shape != place.whole || tensor.shape.size() != place.whole.size() ||
        whole.dtype.code != tensor.dtype.code || whole.dtype.bits != tensor.dtype.bits) {
      throw failed(fmt::format("the shards of '{}' differ in type or shape", place.name));
    }
    whole.shards.push_back({place.offsets, &tensor});
  }
}

const WholeTensor* Group::find(const std::string& name) const {
  const auto position = positions_.find(name);
  return position == positions_.end() ? nullptr : &tensors_[position->second];
}

TensorFile Group::joined() const {
  TensorFile file;
  for (const WholeTensor& whole : tensors_) {
    std::vector<std::int64_t> shape = whole.shape;
    const DLTensor like{
        nullptr, {kDLCPU, 0}, static_cast<int>(shape.size()), whole.dtype, shape.data(), nullptr,
        0};
    whole.read(std::vector<std::int64_t>(shape.size()), shape,
               file.allocate(whole.name, like).data());
  }
  return file;
}

}  // namespace stoker::checkpoint
