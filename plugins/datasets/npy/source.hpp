// Opens an array that the user names as "x.npy", "all.npz:images" or "all.safetensors:images".
#pragma once

#include <optional>
#include <stoker/plugin.hpp>

#include "arrays/array.hpp"
#include "common/file_bytes.hpp"
#include "common/fingerprint.hpp"

namespace datasets {

class ArraySource {
 public:
  // If the file has several arrays and `written` names none, this opens the one called `field`.
  // With `raw_type`, a file without a header is a flat array of that type.
  ArraySource(const std::string& written, const std::string& field, const std::string& option,
              const stoker::Host& host, std::optional<ElementType> raw_type = std::nullopt);

  const std::string& path() const { return written_; }
  const Array& array() const { return array_; }

  // Call this before reading `bytes` bytes of the elements at the offset `first`.
  void expect_read(std::uint64_t first, std::uint64_t bytes) const {
    if (exceeds_memory_) {
      request_pages(array_.elements().substr(first, bytes));
    }
  }

  void add_to(Fingerprint& fingerprint) const;

 private:
  Array find_array(const std::string& field, const stoker::Host& host,
                   std::optional<ElementType> raw_type) const;
  Array find_in_zip(const std::string& field, const stoker::Host& host) const;
  std::size_t choose(const std::vector<std::string>& names, const std::string& field) const;

  std::string written_;
  std::string file_path_;
  FileBytes file_;
  Array array_;
  bool exceeds_memory_;
};

}  // namespace datasets
