#include "tar/shard_names.hpp"

#include <glob.h>

#include <filesystem>
#include <memory>

#include "common/bytes.hpp"
#include "common/words.hpp"

namespace datasets {
namespace {

constexpr std::size_t most_shards = 1'000'000;

// None if it is neither a range nor a list.
std::vector<std::string> choices_in(std::string_view inner) {
  const std::size_t dots = inner.find("..");
  const auto first = number_in<std::uint32_t>(inner.substr(0, dots));
  const auto last = dots != std::string_view::npos
                        ? number_in<std::uint32_t>(inner.substr(dots + 2))
                        : std::nullopt;
  std::vector<std::string> choices;
  if (first && last) {
    const std::size_t width = inner.starts_with('0') ? std::min<std::size_t>(dots, 20) : 1;
    for (std::uint64_t number = *first; number <= *last && choices.size() <= most_shards;
         ++number) {
      choices.push_back(fmt::format("{:0{}}", number, width));
    }
  } else if (inner.find(',') != std::string_view::npos) {
    for (const std::string_view choice : pieces_of(inner, ',')) {
      choices.emplace_back(choice);
    }
  }
  return choices;
}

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

std::vector<std::string> expand_braces(const std::string& pattern) {
  std::vector<std::string> names{""};
  for (std::string_view rest = pattern; !rest.empty();) {
    const std::size_t close = rest.find('}');
    const std::size_t open = close != std::string_view::npos ? rest.rfind('{', close) : close;
    const std::string_view part =
        rest.substr(0, close == std::string_view::npos ? close : close + 1);
    std::vector<std::string> choices;
    if (open != std::string_view::npos) {
      choices = choices_in(rest.substr(open + 1, close - open - 1));
    }
    if (names.size() * choices.size() > most_shards) {
      refuse("names more than {} shards, which is the limit; check its ranges", most_shards);
    }
    const std::string_view before = choices.empty() ? part : part.substr(0, open);
    choices.resize(std::max<std::size_t>(choices.size(), 1));
    for (const std::string& start : std::exchange(names, {})) {
      for (const std::string& choice : choices) {
        names.push_back(fmt::format("{}{}{}", start, before, choice));
      }
    }
    rest.remove_prefix(part.size());
  }
  return names;
}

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
