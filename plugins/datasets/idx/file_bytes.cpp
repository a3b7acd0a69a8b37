#include "file_bytes.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <libdeflate.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace idx {
namespace {

using Bytes = std::span<const std::byte>;

bool is_gzip(Bytes bytes) {
  return bytes.size() >= 2 && bytes[0] == std::byte{0x1F} && bytes[1] == std::byte{0x8B};
}

// gzip ends with the size, but only of its last member, modulo 2^32, and not if it is truncated.
std::size_t guess_size(Bytes compressed) {
  constexpr std::size_t believable_ratio = 16;
  std::size_t stated = 0;
  const Bytes trailer = compressed.last(std::min<std::size_t>(4, compressed.size()));
  for (std::size_t at = 0; at < trailer.size(); ++at) {
    stated |= std::to_integer<std::size_t>(trailer[at]) << (8 * at);
  }
  return std::clamp(stated, compressed.size(), believable_ratio * compressed.size());
}

// False if the stream is damaged.
bool gunzip(Bytes compressed, const stoker::Buffer& buffer, const stoker::Host& host) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)>
      decompressor(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!decompressor) {
    throw std::bad_alloc();
  }
  std::span<std::byte> room = buffer.resize(guess_size(compressed));
  std::size_t filled = 0;
  // As for gzip itself, members follow each other, and anything else after them is ignored.
  while (is_gzip(compressed)) {
    std::size_t read = 0;
    std::size_t written = 0;
    const libdeflate_result result =
        libdeflate_gzip_decompress_ex(decompressor.get(), compressed.data(), compressed.size(),
                                      room.data() + filled, room.size() - filled, &read, &written);
    if (result == LIBDEFLATE_INSUFFICIENT_SPACE) {
      room = buffer.resize(2 * room.size());
    } else if (result == LIBDEFLATE_SUCCESS) {
      compressed = compressed.subspan(read);
      filled += written;
    } else {
      return false;
    }
    host.progress();
  }
  buffer.resize(filled);
  return true;
}

}  // namespace

FileBytes::FileBytes(const std::string& path, const char* option, const stoker::Host& host) {
  // Non-blocking, so that a named pipe is refused instead of awaited.
  const int fd = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status {};
  const bool opened = fd >= 0 && ::fstat(fd, &status) == 0;
  const auto size = static_cast<std::size_t>(status.st_size);
  void* address = opened && S_ISREG(status.st_mode) && size > 0
                      ? ::mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, 0)
                      : nullptr;
  const int code = errno;
  if (fd >= 0) {
    ::close(fd);
  }
  if (!opened || address == MAP_FAILED) {
    throw stoker::BadInput(fmt::format("cannot read {}: {}; check the path", path,
                                       std::generic_category().message(code)),
                           option);
  }
  if (address == nullptr) {
    throw stoker::BadInput(
        fmt::format("{} is {}; give an IDX file", path,
                    S_ISREG(status.st_mode) ? "empty" : "a folder, or no ordinary file"),
        option);
  }
  mapping_.reset(address, [size](void* mapped) { ::munmap(mapped, size); });
  bytes_ = {static_cast<const std::byte*>(address), size};

  if (is_gzip(bytes_)) {
    bytes_ = host.cache(path, [&](stoker::Buffer buffer) {
      if (!gunzip(bytes_, buffer, host)) {
        throw stoker::BadInput(fmt::format("{} is truncated or damaged: its {} bytes are not a "
                                           "whole gzip stream; copy or download it again",
                                           path, size),
                               option);
      }
    });
    mapping_.reset();
  }
}

}  // namespace idx
