#include "event_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <boost/crc.hpp>
#include <cerrno>
#include <system_error>

namespace tensorboard {
namespace {

enum WireType : unsigned { varint = 0, eight_bytes = 1, with_length = 2, four_bytes = 5 };

template <class Unsigned>
std::string little_endian(Unsigned value) {
  std::string bytes;
  for (std::size_t place = 0; place < sizeof(value); ++place) {
    bytes += static_cast<char>(value >> (8 * place));
  }
  return bytes;
}

std::string masked_crc32c(std::string_view bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, ~0U, ~0U, true, true> crc32c;
  crc32c.process_bytes(bytes.data(), bytes.size());
  return little_endian(std::rotr(static_cast<std::uint32_t>(crc32c.checksum()), 15) + 0xA282EAD8U);
}

}  // namespace

void Message::append_varint(std::uint64_t value) {
  for (; value > 0x7FU; value >>= 7U) {
    bytes_ += static_cast<char>(value | 0x80U);
  }
  bytes_ += static_cast<char>(value);
}

Message& Message::integer(unsigned field, std::uint64_t value) {
  append_varint(field << 3U | varint);
  append_varint(value);
  return *this;
}

Message& Message::real(unsigned field, double value) {
  append_varint(field << 3U | eight_bytes);
  bytes_ += little_endian(std::bit_cast<std::uint64_t>(value));
  return *this;
}

Message& Message::single(unsigned field, float value) {
  append_varint(field << 3U | four_bytes);
  bytes_ += little_endian(std::bit_cast<std::uint32_t>(value));
  return *this;
}

Message& Message::text(unsigned field, std::string_view bytes) {
  append_varint(field << 3U | with_length);
  append_varint(bytes.size());
  bytes_ += bytes;
  return *this;
}

std::string Message::framed() const {
  const std::string length = little_endian<std::uint64_t>(bytes_.size());
  return length + masked_crc32c(length) + bytes_ + masked_crc32c(bytes_);
}

void write_at(const std::string& path, std::uint64_t offset, std::string_view bytes) {
  const int file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  bool is_well = file >= 0 && ::ftruncate(file, static_cast<off_t>(offset)) == 0;
  while (is_well && !bytes.empty()) {
    const ssize_t written = ::write(file, bytes.data(), bytes.size());
    is_well = written >= 0;
    bytes.remove_prefix(is_well ? static_cast<std::size_t>(written) : 0);
  }
  is_well = is_well && (::fsync(file) == 0 || errno == EINVAL);
  const int code = errno;
  ::close(file);
  if (!is_well) {
    throw std::system_error(code, std::generic_category(), "cannot write " + path);
  }
}

}  // namespace tensorboard
