// Stores an index for later runs. The file holds "stoker tar index 1\n", a signature of the inputs
// and a checksum, each as 16 hexadecimal digits, and then the sections. It is only a cache: an
// index that doesn't match is built again.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/files.hpp"

namespace datasets {

class KeptIndex {
 public:
  // Throws if the file exists and is not an index, so that it is never overwritten.
  KeptIndex(std::string path, const std::string& signature);

  // Returns nothing unless the file is intact and has this signature.
  std::optional<std::string_view> sections() const;
  // Returns an error message, or "" on success.
  std::string store(std::string_view sections) const;

 private:
  std::string header_for(std::string_view sections) const;

  std::string path_;
  std::string start_;
  MappedFile file_;
};

}  // namespace datasets
