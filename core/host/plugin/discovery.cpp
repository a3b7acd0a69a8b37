#include "host/plugin/discovery.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "config/file_paths.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/install.hpp"

namespace stoker::plugin {
namespace {

constexpr std::string_view library_prefix = "lib";
constexpr std::string_view library_suffix = ".so";

bool is_same_file(const os::Path& a, const os::Path& b) {
  std::error_code ignored;
  return a == b || std::filesystem::equivalent(a, b, ignored);
}

void add_unless_present(std::vector<os::Path>& paths, const os::Path& path) {
  if (std::none_of(paths.begin(), paths.end(),
                   [&](const os::Path& present) { return is_same_file(present, path); })) {
    paths.push_back(path);
  }
}

std::string listed(const std::vector<os::Path>& paths) {
  std::vector<std::string> texts;
  texts.reserve(paths.size());
  for (const os::Path& path : paths) {
    texts.push_back(path.string() + (os::exists(path) ? "" : " (which does not exist)"));
  }
  return join(texts, ", ");
}

std::vector<std::string> stems_in(const std::vector<os::Path>& folders) {
  std::vector<std::string> stems;
  for (const os::Path& folder : folders) {
    if (std::error_code ignored; !std::filesystem::is_directory(folder, ignored)) {
      continue;
    }
    for (const std::string& file : os::names_in(folder)) {
      if (file.ends_with(library_suffix)) {
        stems.push_back(file.substr(0, file.size() - library_suffix.size()));
      }
    }
  }
  return stems;
}

}  // namespace

SearchPath::SearchPath(const std::vector<std::string>& configured)
    : folders_{os::installed_path("plugins")} {
  const auto add = [&](const std::string& folder) {
    if (!folder.empty()) {
      add_unless_present(folders_, config::resolve_path(folder, std::filesystem::current_path()));
    }
  };
  std::for_each(configured.begin(), configured.end(), add);
  first_from_environment_ = folders_.size();
  const char* variable = std::getenv("STOKER_PLUGIN_PATH");
  for (const std::string& folder : split(variable != nullptr ? variable : "", ':')) {
    add(folder);
  }
}

os::Path SearchPath::find(const std::string& name) const {
  if (!is_plain_name(name)) {
    throw bad_input(
        fmt::format("'{}' is not a plugin's name; give its file's name without folder or \".so\", "
                    "and put the folder in plugin_path",
                    name));
  }
  std::vector<os::Path> found;
  for (const os::Path& folder : folders_) {
    for (const std::string_view prefix : {std::string_view(), library_prefix}) {
      const os::Path library = folder / fmt::format("{}{}{}", prefix, name, library_suffix);
      if (os::exists(library)) {
        add_unless_present(found, library);
      }
    }
  }
  // The user's plugin wins, since a later release may ship a plugin with the same name.
  if (found.size() > 1 && found.front().parent_path() == folders_.front()) {
    found.erase(found.begin());
  }
  if (found.size() > 1) {
    throw bad_input(fmt::format("several plugins are named '{}': {}; rename or remove all but one",
                                name, listed(found)));
  }
  if (found.empty()) {
    // "lib" may be part of the plugin's name, as in librispeech.so.
    std::vector<std::string> known = names();
    const std::vector<std::string> whole = stems_in(folders_);
    known.insert(known.end(), whole.begin(), whole.end());
    const auto meant = closest(name, known);
    throw bad_input(fmt::format(
        "there is no plugin '{0}': {0}.so is not in {1}; {2}", name, listed(folders_),
        meant ? fmt::format("did you mean '{}'?", *meant)
              : "add its folder to plugin_path or STOKER_PLUGIN_PATH, or see `stoker plugins`"));
  }
  return found.front();
}

std::vector<std::string> SearchPath::names() const {
  std::vector<std::string> found = stems_in(folders_);
  for (std::string& name : found) {
    if (name.starts_with(library_prefix)) {
      name.erase(0, library_prefix.size());
    }
  }
  std::sort(found.begin(), found.end());
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

bool SearchPath::is_from_environment(const os::Path& folder) const {
  return std::count(folders_.begin() + static_cast<std::ptrdiff_t>(first_from_environment_),
                    folders_.end(), folder) > 0;
}

}  // namespace stoker::plugin
