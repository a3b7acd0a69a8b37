#include "tools/plugin_test/checks/checked_buffers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "foundation/base/failure.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/memory.hpp"

namespace stoker::plugin_test {

void* CheckedBuffers::place(std::size_t field, std::vector<std::int64_t> shape, std::size_t bytes) {
  constexpr std::size_t alignment = 256;
  if (field >= rooms_.size() || has(field)) {
    throw failed(fmt::format(
        "field {} can't be allocated: only a ragged or opaque field can, once in a sample", field));
  }
  // Wide enough for one that takes its bytes for float64.
  const std::size_t margin = std::clamp<std::size_t>(8 * bytes, 4096, 1U << 20U);
  Room& room = rooms_[field];
  room = {std::move(shape), std::string(bytes + 2 * margin + alignment, fill_), 0, bytes};
  const auto address = reinterpret_cast<std::uintptr_t>(room.memory.data());
  room.start = os::round_up(address + margin, alignment) - address;
  return &room.memory[room.start];
}

void* CheckedBuffers::place(std::size_t field, const plugin::FieldInfo& declared,
                            const std::int64_t* shape) {
  return place(field, {shape, shape + declared.shape.size()}, declared.checked_bytes(shape));
}

Pieces CheckedBuffers::pieces() const {
  Pieces written;
  for (const Room& room : rooms_) {
    written.push_back({room.shape, room.memory.substr(room.start, room.bytes)});
  }
  return written;
}

std::optional<CheckedBuffers::Overrun> CheckedBuffers::overrun() const {
  for (std::size_t field = 0; field < rooms_.size(); ++field) {
    const Room& room = rooms_[field];
    const std::size_t first = room.memory.find_first_not_of(fill_);
    if (first < room.start) {
      return {{field, counted(room.start - first, "byte") + " before the start of"}};
    }
    if (const std::size_t end = room.memory.find_last_not_of(fill_) + 1;
        end > room.start + room.bytes) {
      return {{field, counted(end - room.start - room.bytes, "byte") + " past the end of"}};
    }
  }
  return std::nullopt;
}

}  // namespace stoker::plugin_test
