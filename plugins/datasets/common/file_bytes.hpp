#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <stoker/cpp/host.hpp>
#include <string>

#include "common/files.hpp"

namespace datasets {

constexpr std::uint64_t highest_deflate_ratio = 1032;

// Gives a file's whole size from its first bytes, if they are a header that states it.
using StatedSize = std::optional<std::uint64_t> (*)(std::string_view start);

// A file's contents, shared by all processes: a plain file is mapped, and a gzipped one is
// decompressed once, into the host's cache. The content decides which it is, not the name.
class FileBytes {
 public:
  // Errors blame `option`. A gzipped file may unpack to at most the size that its header states, or
  // without such a header to a fixed multiple of its compressed size.
  FileBytes(const std::string& path, const std::string& option, const stoker::Host& host,
            StatedSize stated_size = nullptr);

  std::string_view bytes() const { return bytes_; }
  // The mapping is empty if the file was gzipped.
  const MappedFile& mapping() const { return mapping_; }

 private:
  MappedFile mapping_;
  std::string_view bytes_;
};

inline bool is_gzip(std::string_view file) { return file.starts_with("\x1F\x8B"); }

// Returns `file`, or its unpacked contents in `room` if it is gzipped. Nothing is cached.
std::string_view gunzipped(std::string_view file, std::string& room);

// Unpacks enough of a raw deflate stream to hold any header.
std::string inflate_start(std::string_view compressed);

// Unpacks a raw deflate stream. Returns false unless it fills `to` exactly and has this CRC-32.
bool inflate(std::string_view compressed, std::uint32_t checksum, std::span<std::byte> to);

}  // namespace datasets
