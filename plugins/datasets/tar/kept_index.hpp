// An index that outlasts its run, in a file: "stoker tar index 1\n", a signature of what it was
// built from, a checksum, both as 16 hexadecimal digits, and the sections. It is only a cache: one
// that doesn't match is built again.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/files.hpp"

namespace datasets {

class KeptIndex {
 public:
  // Throws if the file is there, and is no index, which must not be overwritten.
  KeptIndex(std::string path, const std::string& signature);

  // Nothing unless the file is whole, and has this signature.
  std::optional<std::string_view> sections() const;
  // Returns why it couldn't, or "".
  std::string store(std::string_view sections) const;

 private:
  std::string header_for(std::string_view sections) const;

  std::string path_;
  std::string start_;
  MappedFile file_;
};

}  // namespace datasets
