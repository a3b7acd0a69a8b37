#include "foundation/os/install.hpp"

#include <filesystem>

namespace stoker::os {
namespace {

std::string install_folder;

}  // namespace

void set_install_folder(std::string folder) { install_folder = std::move(folder); }

std::string installed_path(const std::string& name) {
  if (!install_folder.empty()) {
    return install_folder + "/" + name;
  }
  return std::filesystem::read_symlink(own_program).parent_path().parent_path() / "lib/stoker" /
         name;
}

std::string prefix_path(const std::string& name) {
  const std::filesystem::path prefix =
      std::filesystem::path(installed_path("plugins")).parent_path().parent_path().parent_path();
  return name.empty() ? prefix : prefix / name;
}

}  // namespace stoker::os
