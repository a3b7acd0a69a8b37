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

// Buffers for one sample's fields, each between two margins. All memory starts filled with the same
// byte, so that it shows afterwards what was written and what was not.
class CheckedBuffers {
 public:
  CheckedBuffers(std::size_t fields, char fill) : fill_(fill), buffers_(fields) {}

  // Throws if the field has a buffer already.
  void* place(std::size_t field, std::vector<std::int64_t> shape, std::size_t bytes);
  // This overload also throws if the shape doesn't fit the declared field.
  void* place(std::size_t field, const plugin::FieldInfo& declared, const std::int64_t* shape);
  bool has(std::size_t field) const { return !buffers_[field].memory.empty(); }

  Pieces pieces() const;

  struct Overrun {
    std::size_t field;
    std::string text;  // such as "4 bytes past the end of"
  };
  std::optional<Overrun> overrun() const;

 private:
  struct Buffer {
    std::vector<std::int64_t> shape;
    std::string memory;
    std::size_t start = 0;
    std::size_t bytes = 0;
  };

  char fill_;
  std::vector<Buffer> buffers_;
};

}  // namespace stoker::plugin_test
