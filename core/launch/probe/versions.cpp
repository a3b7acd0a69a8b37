#include "launch/probe/versions.hpp"

#include <link.h>

#include <map>

#include "foundation/base/text.hpp"
#include "foundation/os/files.hpp"
#include "host/plugin/interpreter.hpp"

namespace stoker::probe {
namespace {

// A library's name is a link to a file with the full version, such as libjpeg.so.62.3.0.
Value library_files() {
  std::vector<std::string> paths;
  ::dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* into) {
        static_cast<std::vector<std::string>*>(into)->emplace_back(info->dlpi_name);
        return 0;
      },
      &paths);
  std::map<std::string, std::string> files;
  for (const os::Path path : paths) {
    const std::string name = path.filename();
    // Skip the libraries inside Python packages, since the package's version covers them.
    if (name.find(".so.") != std::string::npos &&
        path.string().find("-packages/") == std::string::npos) {
      std::error_code ignored;
      files[name.substr(0, name.find(".so."))] =
          std::filesystem::canonical(path, ignored).filename();
    }
  }
  Value sorted = Value::table();
  for (const auto& [name, file] : files) {
    if (!file.empty()) {
      sorted.set(name, file);
    }
  }
  return sorted;
}

}  // namespace

Value loaded_versions() {
  Value versions = Value::table({{"libraries", library_files()}});
  if (const stoker_interpreter* python = plugin::interpreter()) {
    for (const std::string& line : split(python->versions(), '\n')) {
      if (const std::size_t space = line.find(' '); space != std::string::npos) {
        versions.slot("python").set(line.substr(0, space), line.substr(space + 1));
      }
    }
  }
  return versions;
}

}  // namespace stoker::probe
