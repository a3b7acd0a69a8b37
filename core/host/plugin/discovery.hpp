// Finds plugins' libraries by their names alone, without loading them.
#pragma once

#include <string>
#include <vector>

#include "foundation/os/files.hpp"

namespace stoker::plugin {

class SearchPath {
 public:
  // Searches the install's own folder, then `configured`, then STOKER_PLUGIN_PATH. The current
  // folder is searched only if one of those names it.
  explicit SearchPath(const std::vector<std::string>& configured);

  // Finds NAME.so or libNAME.so. Throws, listing the folders, unless there is exactly one match.
  os::Path find(const std::string& name) const;

  std::vector<std::string> names() const;

  bool is_from_environment(const os::Path& folder) const;

 private:
  std::vector<os::Path> folders_;
  std::size_t first_from_environment_ = 0;
};

}  // namespace stoker::plugin
