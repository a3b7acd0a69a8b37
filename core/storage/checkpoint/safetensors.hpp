// A safetensors file is a little-endian u64, that many bytes of JSON, and then the tensors' bytes.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stoker::checkpoint {

struct Tensor {
  std::string name;
  DLDataType dtype{};
  std::vector<std::int64_t> shape;
  std::string_view bytes;

  bool is_finite() const;
};

// Sorts tensors into the order that they have in a file.
void sort_as_stored(std::vector<Tensor>& tensors);

// A place for tensors other than the heap.
class TensorMemory {
 public:
  // Returns null once it is full. Its snapshot is then of no use, and needs no more copies.
  virtual char* allocate(std::uint64_t bytes) = 0;
  virtual bool is_full() const = 0;

 protected:
  ~TensorMemory() = default;
};

// Holds copies of the tensors for one file. The same tensors give the same bytes, in whatever order
// they were added.
class TensorFile {
 public:
  explicit TensorFile(TensorMemory* memory = nullptr) : other_memory_(memory) {}
  // This file only refers to the tensors' bytes.
  explicit TensorFile(std::vector<Tensor> tensors) : copies_(std::move(tensors)) {}

  // Throws if the format can't hold the tensor, or if the name is taken.
  void add(const std::string& name, const DLTensor& tensor);

  // Adds a tensor with the type and shape of `like`. The caller fills in its bytes.
  std::span<char> allocate(const std::string& name, const DLTensor& like);

  const std::vector<Tensor>& tensors() const { return copies_; }
  bool is_empty() const { return copies_.empty(); }

  void take_all_from(TensorFile other);

  // Returns the file's bytes in pieces, which are valid until this object is changed or destroyed.
  std::vector<std::string_view> pieces();

 private:
  TensorMemory* other_memory_ = nullptr;
  std::vector<Tensor> copies_;
  std::vector<std::unique_ptr<char[]>> memory_;  // the copies point into these
  std::set<std::string> names_{"__metadata__"};
  std::string header_;
};

// The tensors point into `file`. Throws if `file` is not in the safetensors format.
std::vector<Tensor> parse_safetensors(std::string_view file);

}  // namespace stoker::checkpoint
