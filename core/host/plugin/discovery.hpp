// Finding plugins' libraries, by their names alone: nothing is loaded here.
#pragma once

#include <string>
#include <vector>

#include "foundation/os/files.hpp"

namespace stoker::plugin {

class SearchPath {
 public:
  // The install's own folder, then `configured`, then STOKER_PLUGIN_PATH. The current folder is
  // searched only if one of those names it.
  explicit SearchPath(const std::vector<std::string>& configured);

  // NAME.so or libNAME.so. Throws, listing the places, unless there is exactly one.
  os::Path find(const std::string& name) const;

  std::vector<std::string> names() const;

  bool is_from_environment(const os::Path& folder) const;

 private:
  std::vector<os::Path> folders_;
  std::size_t first_from_environment_ = 0;
};

}  // namespace stoker::plugin
