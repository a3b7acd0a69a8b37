// Helpers for the parsers. A parser takes a file's bytes, and throws messages without a subject,
// such as "is truncated". about() puts the file's name in front.
#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <stoker/cpp/error.hpp>
#include <string>
#include <string_view>

namespace datasets {

template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> text, Arguments&&... arguments) {
  throw stoker::BadInput(fmt::format(text, std::forward<Arguments>(arguments)...));
}

[[noreturn]] inline void refuse_truncated(std::string_view detail) {
  refuse("is truncated: {}; copy or download it again", detail);
}

// Runs `body`, and adds `file` to its errors. They blame `option`, unless they name another.
template <class Body>
auto about(std::string_view file, const std::string& option, Body body) {
  try {
    return body();
  } catch (const stoker::BadInput& fault) {
    throw stoker::BadInput(fmt::format("{} {}", file, fault.what()),
                           fault.option().empty() ? option : fault.option());
  }
}

inline std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Returns the part of `file` that a header points to. Throws if the file is too short.
inline std::string_view slice(std::string_view file, std::uint64_t first, std::uint64_t bytes) {
  if (first > file.size() || bytes > file.size() - first) {
    refuse_truncated(
        fmt::format("it promises {} bytes at {}, and ends at {}", bytes, first, file.size()));
  }
  return file.substr(first, bytes);
}

inline std::uint64_t little_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (std::size_t at = bytes.size(); at-- > 0;) {
    value = value << 8U | static_cast<unsigned char>(bytes[at]);
  }
  return value;
}

inline std::uint64_t big_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (const char byte : bytes) {
    value = value << 8U | static_cast<unsigned char>(byte);
  }
  return value;
}

// Describes a file of the wrong kind, as "it seems to be a zip archive", or returns `otherwise`.
std::string guess_kind(std::string_view file, std::string_view otherwise);

}  // namespace datasets
