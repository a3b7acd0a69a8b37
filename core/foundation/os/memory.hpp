// Shared memory here is anonymous (memfd), so it needs no /dev/shm and can't be left behind.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "foundation/os/fd.hpp"

namespace stoker::os {

enum class Access { read, read_write };

// A range of bytes within a mapping.
struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

class Mapping {
 public:
  Mapping() = default;
  // `what` names the mapping in error messages. An empty mapping has a null address.
  Mapping(const Fd& fd, std::uint64_t offset, std::size_t size, Access access,
          std::string_view what);
  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)),
        size_(std::exchange(other.size_, 0)),
        populated_(std::exchange(other.populated_, 0)) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(populated_, other.populated_);
    return *this;
  }
  ~Mapping();

  // Prefaults the first `bytes`, which is several times cheaper than one fault for each page.
  void populate(std::size_t bytes);

  // Replaces the mapping with private memory at the same address, and keeps the first `kept_bytes`.
  void make_private(std::size_t kept_bytes);

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }
  std::string_view bytes() const { return {reinterpret_cast<const char*>(data_), size_}; }

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t populated_ = 0;
};

// Creates empty shared memory that can never shrink, so that no mapping of it can raise SIGBUS.
Fd make_shared_memory(const char* label);
std::uint64_t shared_memory_size(const Fd& memory);

// Allocates the new, zeroed pages now, so that a shortage is an error here and not a signal later.
void grow_shared_memory(const Fd& memory, std::uint64_t size, std::string_view what);

// Throws if fewer than `bytes` bytes of memory are available.
void require_memory(std::uint64_t bytes, std::string_view what);

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}
std::uint64_t page_size();

}  // namespace stoker::os
