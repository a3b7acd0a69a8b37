#include "config/examples.hpp"

#include <fmt/core.h>

#include "foundation/base/failure.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/install.hpp"

namespace stoker::config {
namespace {

os::Path examples_folder() { return os::prefix_path("share/stoker/configs"); }

}  // namespace

std::vector<std::string> example_names() {
  std::vector<std::string> names;
  for (const os::Path file : os::names_in(examples_folder())) {
    if (file.extension() == ".toml") {
      names.push_back(std::string(example_prefix) + file.stem().string());
    }
  }
  return names;
}

os::Path example_path(const std::string& name) {
  const std::string file =
      name.substr(example_prefix.size()) + (name.ends_with(".toml") ? "" : ".toml");
  if (!os::exists(examples_folder() / file)) {
    throw bad_input(
        fmt::format("there is no {}; the examples are {}", name, join(example_names(), ", ")));
  }
  return std::filesystem::canonical(examples_folder()) / file;
}

}  // namespace stoker::config
