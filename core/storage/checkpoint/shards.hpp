// A tensor that the ranks hold between them is stored as shards. Each rank writes its shards of a
// group to GROUP.shard-RANK.safetensors, under names that say where in the tensor they lie.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "storage/checkpoint/safetensors.hpp"

namespace stoker::checkpoint {

using Extents = std::span<const std::int64_t>;

std::string stem_for_shards(const std::string& stem, unsigned rank);
// Returns STEM for "STEM.shard-N", and "" for the name of any other file.
std::string_view sharded_stem_in(std::string_view stem);

// Returns a name such as "fc.weight[32:64/64,0:16/16]". Throws if the shard isn't in the tensor.
std::string shard_name(const std::string& name, Extents offsets, Extents shape, Extents whole);
// Returns the tensor's name for a shard's name, and any other name as it is.
std::string whole_name(const std::string& name);

// A stored tensor, which consists of one or more shards.
struct WholeTensor {
  struct Shard {
    std::vector<std::int64_t> offsets;
    const Tensor* tensor;
  };

  // Returns null if no single shard holds all of the tensor.
  const Tensor* in_one_piece() const;
  std::uint64_t bytes() const;
  // Copies a slice to contiguous memory. Throws if the shards don't cover the slice exactly once.
  void read(Extents offsets, Extents extents, char* into) const;

  std::string name;
  DLDataType dtype{};
  std::vector<std::int64_t> shape;
  std::vector<Shard> shards;
};

// The tensors of one group, from all of its files. It refers to the tensors that it is given.
class Group {
 public:
  void add(const std::vector<Tensor>& file, bool may_have_shards);

  const std::vector<WholeTensor>& tensors() const { return tensors_; }
  const WholeTensor* find(const std::string& name) const;

  // Copies all tensors into one file.
  TensorFile joined() const;

 private:
  std::vector<WholeTensor> tensors_;
  std::map<std::string, std::size_t> positions_;
};

}  // namespace stoker::checkpoint
