#include "tools/plugin_test/checks/checked_buffers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "foundation/base/failure.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/memory.hpp"

namespace stoker::plugin_test {

void* CheckedBuffers::place(std::size_t field, std::vector<std::int64_t> shape, std::size_t bytes) {
  constexpr std::size_t alignment = 256;
  if (field >= buffers_.size() || has(field)) {
    throw failed(fmt::format(
        "field {} can't be allocated: only a ragged or opaque field can, once in a sample", field));
  }
  // The margin is wide enough for a plugin that mistakes a field of bytes for float64.
  const std::size_t margin = std::clamp<std::size_t>(8 * bytes, 4096, 1U << 20U);
  Buffer& buffer = buffers_[field];
  buffer = {std::move(shape), std::string(bytes + 2 * margin + alignment, fill_), 0, bytes};
  const auto address = reinterpret_cast<std::uintptr_t>(buffer.memory.data());
  buffer.start = os::round_up(address + margin, alignment) - address;
  return &buffer.memory[buffer.start];
}

void* CheckedBuffers::place(std::size_t field, const plugin::FieldInfo& declared,
                            const std::int64_t* shape) {
  return place(field, {shape, shape + declared.shape.size()}, declared.checked_bytes(shape));
}

Pieces CheckedBuffers::pieces() const {
  Pieces written;
  for (const Buffer& buffer : buffers_) {
    written.push_back({buffer.shape, buffer.memory.substr(buffer.start, buffer.bytes)});
  }
  return written;
}

std::optional<CheckedBuffers::Overrun> CheckedBuffers::overrun() const {
  for (std::size_t field = 0; field < buffers_.size(); ++field) {
    const Buffer& buffer = buffers_[field];
    const std::size_t first = buffer.memory.find_first_not_of(fill_);
    if (first < buffer.start) {
      return {{field, counted(buffer.start - first, "byte") + " before the start of"}};
    }
    if (const std::size_t end = buffer.memory.find_last_not_of(fill_) + 1;
        end > buffer.start + buffer.bytes) {
      return {{field, counted(end - buffer.start - buffer.bytes, "byte") + " past the end of"}};
    }
  }
  return std::nullopt;
}

}  // namespace stoker::plugin_test
