#include "common/file_bytes.hpp"

#include <libdeflate.h>

#include <algorithm>
#include <functional>

#include "common/bytes.hpp"

namespace datasets {
namespace {

// gzip ends with the size, but only of its last member, modulo 2^32, and not if it is truncated.
std::size_t guess_size(std::string_view compressed) {
  constexpr std::size_t believable_ratio = 16;
  const std::size_t stated = little_endian(
      compressed.substr(compressed.size() - std::min<std::size_t>(4, compressed.size())));
  return std::clamp(stated, compressed.size(), believable_ratio * compressed.size());
}

auto make_decompressor() {
  std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> made(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!made) {
    throw std::bad_alloc();
  }
  return made;
}

void gunzip(std::string_view compressed,
            const std::function<std::span<std::byte>(std::size_t)>& resize) {
  const std::size_t size = compressed.size();
  const auto decompressor = make_decompressor();
  std::span<std::byte> room = resize(guess_size(compressed));
  std::size_t filled = 0;
  // As for gzip itself, members follow each other, and anything else after them is ignored.
  while (is_gzip(compressed)) {
    std::size_t read = 0;
    std::size_t written = 0;
    const libdeflate_result result =
        libdeflate_gzip_decompress_ex(decompressor.get(), compressed.data(), compressed.size(),
                                      room.data() + filled, room.size() - filled, &read, &written);
    if (result == LIBDEFLATE_INSUFFICIENT_SPACE) {
      room = resize(2 * room.size());
    } else if (result == LIBDEFLATE_SUCCESS) {
      compressed = compressed.substr(read);
      filled += written;
    } else {
      refuse(
          "is truncated or damaged: its {} bytes are not a whole gzip stream; copy or download it "
          "again",
          size);
    }
  }
  resize(filled);
}

}  // namespace

FileBytes::FileBytes(const std::string& path, const std::string& option, const stoker::Host& host)
    : mapping_(path, option), bytes_(mapping_.bytes()) {
  if (is_gzip(bytes_)) {
    bytes_ = text_of(host.cache("gunzip " + path, [&](stoker::Buffer buffer) {
      about(path, option, [&] {
        gunzip(bytes_, [&](std::size_t bytes) {
          host.progress();
          return buffer.resize(bytes);
        });
      });
    }));
    mapping_ = {};
  }
}

std::string_view gunzipped(std::string_view file, std::string& room) {
  if (!is_gzip(file)) {
    return file;
  }
  gunzip(file, [&](std::size_t bytes) {
    room.resize(bytes);
    return std::as_writable_bytes(std::span(room));
  });
  return room;
}

bool inflate(std::string_view compressed, std::uint32_t checksum, std::span<std::byte> to) {
  return libdeflate_deflate_decompress(make_decompressor().get(), compressed.data(),
                                       compressed.size(), to.data(), to.size(),
                                       nullptr) == LIBDEFLATE_SUCCESS &&
         libdeflate_crc32(0, to.data(), to.size()) == checksum;
}

}  // namespace datasets
