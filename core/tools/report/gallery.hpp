#pragma once

#include <map>
#include <string>
#include <vector>

#include "foundation/base/value.hpp"
#include "foundation/os/files.hpp"

namespace stoker::report {

// Picks from the images that a run has logged under each name: the latest, and some earlier ones.
class Gallery {
 public:
  void note(const Value& record);

  // Returns the images that fit, each name's latest first: {shown: [{name, step, png}], logged}.
  Value to_value(const os::Path& folder, std::size_t most_bytes) const;

 private:
  struct Image {
    std::uint64_t step;
    std::string file;
  };
  struct Series {
    std::vector<Image> kept;
    Image latest;
    std::uint64_t seen = 0;
    std::uint64_t stride = 1;
  };

  std::map<std::string, Series> series_;
  std::uint64_t logged_ = 0;
};

// Returns "" unless `name` is a regular file directly in `folder`, since a journal is untrusted.
std::string read_part(const os::Path& folder, const os::Path& name, std::size_t most_bytes);

}  // namespace stoker::report
