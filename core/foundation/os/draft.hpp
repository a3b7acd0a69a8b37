// Files that are not left behind half written.
#pragma once

#include "foundation/os/files.hpp"

namespace stoker::os {

// It lasts as long as a descriptor to it.
File make_nameless_file(const Path& folder);

// A file of any size, which takes the place of `path` only once it is whole.
class Draft {
 public:
  explicit Draft(Path path);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  void write(std::string_view bytes) const { file_.write(bytes); }
  const Path& commit();

 private:
  Path path_;
  File file_;
};

}  // namespace stoker::os
