#include "tar/shard_names.hpp"

#include <glob.h>

#include <filesystem>
#include <memory>

#include "common/bytes.hpp"
#include "common/words.hpp"
#include "tar/braces.hpp"

namespace datasets {
namespace {

std::vector<std::string> matches_of(const std::string& pattern) {
  glob_t found{};
  const std::unique_ptr<glob_t, decltype(&::globfree)> owner(&found, ::globfree);
  ::glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found);
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

std::vector<std::string> archives_in(const std::string& folder) {
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = lower_case(entry.path().filename().string());
    if (!name.starts_with('.') &&
        (name.ends_with(".tar") || name.ends_with(".tar.gz") || name.ends_with(".tgz"))) {
      files.push_back(entry.path().string());
    }
  }
  return files;
}

}  // namespace

std::vector<std::string> find_shards(const std::string& pattern) {
  std::error_code ignored;
  std::vector<std::string> shards;
  for (const std::string& name :
       std::filesystem::exists(pattern, ignored) ? std::vector{pattern} : expand_braces(pattern)) {
    std::vector<std::string> found{name};
    if (std::filesystem::is_directory(name, ignored)) {
      found = archives_in(name);
    } else if (name.find_first_of("*?[") != std::string::npos &&
               !std::filesystem::exists(name, ignored)) {
      found = matches_of(name);
    }
    if (found.empty()) {
      refuse("has or matches no .tar file; check the path");
    }
    std::ranges::sort(found);
    shards.insert(shards.end(), found.begin(), found.end());
  }
  return shards;
}

}  // namespace datasets
