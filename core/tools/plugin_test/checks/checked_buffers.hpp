#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "host/plugin/shapes.hpp"

namespace stoker::plugin_test {

// One field of one sample.
struct Piece {
  std::vector<std::int64_t> shape;
  std::string bytes;

  bool operator==(const Piece& other) const = default;
};
using Pieces = std::vector<Piece>;

// Room for one sample's fields, each between margins. All of it starts as one byte, so that what
// was written, and what was not, can be told afterwards.
class CheckedBuffers {
 public:
  CheckedBuffers(std::size_t fields, char fill) : fill_(fill), rooms_(fields) {}

  // Throws if the field has its room already.
  void* place(std::size_t field, std::vector<std::int64_t> shape, std::size_t bytes);
  // Throws too if the shape doesn't fit.
  void* place(std::size_t field, const plugin::FieldInfo& declared, const std::int64_t* shape);
  bool has(std::size_t field) const { return !rooms_[field].memory.empty(); }

  Pieces pieces() const;

  struct Overrun {
    std::size_t field;
    std::string text;  // as "4 bytes past the end of"
  };
  std::optional<Overrun> overrun() const;

 private:
  struct Room {
    std::vector<std::int64_t> shape;
    std::string memory;
    std::size_t start = 0;
    std::size_t bytes = 0;
  };

  char fill_;
  std::vector<Room> rooms_;
};

}  // namespace stoker::plugin_test
