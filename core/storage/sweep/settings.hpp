#pragma once

#include <optional>
#include <string>

#include "config/config.hpp"
#include "storage/sweep/ranking.hpp"

namespace stoker::sweep {

// Its top level and [sweep], which needs no plugin.
config::Config resolve_sweep(config::Node document);

// What a sweep's folder keeps of [sweep].
struct Settings {
  std::string name;
  Goal goal;
  std::optional<std::uint64_t> parallel;

  static Settings read(const config::Node& document);
  std::string toml() const;
};

// A trial's config under another name, and in a group unless that is "".
std::string renamed(const std::string& toml, const std::string& name, const std::string& group);

// The best trial's folder if `path` is a sweep's, and else `path`.
os::Path run_meant_by(const os::Path& path);

}  // namespace stoker::sweep
