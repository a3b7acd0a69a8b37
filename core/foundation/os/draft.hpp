#pragma once

#include "foundation/os/files.hpp"

namespace stoker::os {

// Creates an unlinked file, which exists until its last descriptor is closed.
File make_nameless_file(const Path& folder);

// A temporary file that replaces `path` on commit(), so that `path` is never half written.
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
