// Reads regular files. A named pipe is refused, since opening it could block.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace datasets {

class OpenFile {
 public:
  explicit OpenFile(const std::string& path, const std::string& option = "");
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  int fd() const { return fd_; }
  std::uint64_t size() const { return size_; }
  std::int64_t modified_ns() const { return modified_ns_; }

  // Returns a view into `room`, which is enlarged as needed.
  std::string_view read(std::uint64_t first, std::uint64_t bytes, std::string& room) const;

 private:
  std::string path_;
  int fd_;
  std::uint64_t size_ = 0;
  std::int64_t modified_ns_ = 0;
};

// A MappedFile holds no file descriptor, and its copies share the mapping.
class MappedFile {
 public:
  MappedFile() = default;
  MappedFile(const std::string& path, const std::string& option);

  std::string_view bytes() const { return bytes_; }

  // Turns off the kernel's read-ahead for this mapping.
  void expect_scattered_reads() const;

 private:
  std::shared_ptr<void> mapping_;
  std::string_view bytes_;
};

// Asks the kernel to start reading all pages of a mapped range.
void request_pages(std::string_view part);

}  // namespace datasets
