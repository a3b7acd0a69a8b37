#include "foundation/os/tar.hpp"

#include <fmt/core.h>

#include <charconv>
#include <numeric>

#include "foundation/os/memory.hpp"

namespace stoker::os {
namespace {

struct TarField {
  std::size_t offset;
  std::size_t bytes;
};

constexpr std::size_t tar_block = 512;
constexpr TarField tar_name{0, 100};
constexpr TarField tar_mode{100, 8};
constexpr TarField tar_size{124, 12};
constexpr TarField tar_checksum{148, 8};
constexpr TarField tar_type{156, 1};
constexpr TarField tar_magic{257, 8};
constexpr std::string_view tar_file = "0";
// An entry of this type holds the name of the next entry.
constexpr std::string_view tar_long_name = "L";

std::size_t header_checksum(std::string header) {
  header.replace(tar_checksum.offset, tar_checksum.bytes, tar_checksum.bytes, ' ');
  return std::accumulate(
      header.begin(), header.end(), std::size_t{0},
      [](std::size_t sum, char byte) { return sum + static_cast<unsigned char>(byte); });
}

std::string tar_member(std::string_view name, std::string_view type, std::string_view content) {
  std::string member(tar_block, '\0');
  const auto put = [&](TarField field, std::string_view text) {
    text.copy(&member[field.offset], field.bytes);
  };
  put(tar_name, name);
  put(tar_mode, "0000600");
  put(tar_size, fmt::format("{:011o}", content.size()));
  put(tar_type, type);
  put(tar_magic, "ustar  ");
  put(tar_checksum, fmt::format("{:06o}", header_checksum(member)));
  member.append(content).resize(tar_block + round_up(content.size(), tar_block));
  return member;
}

std::string_view tar_text(std::string_view bytes, TarField field) {
  const std::string_view text = bytes.substr(field.offset, field.bytes);
  return text.substr(0, text.find('\0'));
}

std::size_t tar_number(std::string_view header, TarField field) {
  constexpr int octal = 8;
  const std::string_view text = tar_text(header, field);
  std::size_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, octal);
  return number;
}

}  // namespace

std::string tar_entry(std::string_view name, std::string_view content) {
  return (name.size() > tar_name.bytes ? tar_member("././@LongLink", tar_long_name, name) : "") +
         tar_member(name, tar_file, content);
}

TarContents read_tar(std::string_view archive) {
  TarContents contents;
  std::string_view long_name;
  for (std::size_t at = 0; archive.size() - at >= tar_block;) {
    const std::string_view header = archive.substr(at, tar_block);
    const std::size_t size = tar_number(header, tar_size);
    const std::string_view content = archive.substr(at + tar_block, size);
    at += tar_block + round_up(size, tar_block);
    if (at > archive.size() ||
        tar_number(header, tar_checksum) != header_checksum(std::string(header))) {
      break;
    }
    if (tar_text(header, tar_type) == tar_long_name) {
      long_name = tar_text(content, {0, size});
    } else {
      contents.files.emplace(long_name.empty() ? tar_text(header, tar_name) : long_name, content);
      contents.whole_bytes = at;
      long_name = {};
    }
  }
  return contents;
}

}  // namespace stoker::os
