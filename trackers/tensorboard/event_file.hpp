// TensorBoard's files: protocol buffers, each framed by its length and two checksums. So few
// messages are needed that a protobuf library would outweigh the plugin.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tensorboard {

class Message {
 public:
  Message& integer(unsigned field, std::uint64_t value);
  Message& real(unsigned field, double value);
  Message& single(unsigned field, float value);
  Message& text(unsigned field, std::string_view bytes);
  Message& nested(unsigned field, const Message& inner) { return text(field, inner.bytes_); }

  // Returns the message as a record of an event file.
  std::string framed() const;

 private:
  void append_varint(std::uint64_t value);

  std::string bytes_;
};

// Truncates the file to `offset`, which drops what an earlier try has left, and appends `bytes`.
void write_at(const std::string& path, std::uint64_t offset, std::string_view bytes);

}  // namespace tensorboard
