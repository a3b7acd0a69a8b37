#pragma once

#include <map>
#include <string>
#include <vector>

#include "foundation/base/value.hpp"
#include "foundation/os/files.hpp"

namespace stoker::report {

// Of the images that a run has logged under each name: the latest, and some spread over the rest.
class Gallery {
 public:
  void note(const Value& record);

  // As many as fit, the latest of each name first: {shown: [{name, step, png}], logged}.
  Value to_value(const os::Path& folder, std::size_t most_bytes) const;

 private:
  struct Shot {
    std::uint64_t step;
    std::string file;
  };
  struct Roll {
    std::vector<Shot> kept;
    Shot latest;
    std::uint64_t seen = 0;
    std::uint64_t stride = 1;
  };

  std::map<std::string, Roll> rolls_;
  std::uint64_t logged_ = 0;
};

// "" unless it is a plain file in that very folder: a journal may have come from anywhere.
std::string read_part(const os::Path& folder, const os::Path& name, std::size_t most_bytes);

}  // namespace stoker::report
