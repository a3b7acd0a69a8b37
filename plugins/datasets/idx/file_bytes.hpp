#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <stoker/plugin.hpp>
#include <string>

namespace idx {

// A file's contents, shared by all processes: a plain file is mapped, and a gzipped one is
// decompressed once, into the host's cache. The content decides which it is, not the name.
class FileBytes {
 public:
  // Failures blame `option`.
  FileBytes(const std::string& path, const char* option, const stoker::Host& host);

  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  std::shared_ptr<void> mapping_;
  std::span<const std::byte> bytes_;
};

}  // namespace idx
