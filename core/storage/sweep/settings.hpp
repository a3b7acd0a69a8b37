#pragma once

#include <optional>
#include <string>

#include "config/config.hpp"
#include "storage/sweep/ranking.hpp"

namespace stoker::sweep {

// Resolves only the top level and [sweep], which needs no plugin.
config::Config resolve_sweep(config::Node document);

// The part of [sweep] that a sweep's folder stores.
struct Settings {
  std::string name;
  Goal goal;
  std::optional<std::uint64_t> parallel;

  static Settings read(const config::Node& document);
  std::string toml() const;
};

// Returns a trial's config with a new name and group. If `group` is "", the config gets no group.
// Its mirror becomes the folder `trial` within the mirror, or is left out if `trial` is "".
std::string renamed(const std::string& toml, const std::string& name, const std::string& group,
                    const std::string& trial = "");

// Returns the best trial's folder if `path` is a sweep's folder, and otherwise `path`.
os::Path run_meant_by(const os::Path& path);

}  // namespace stoker::sweep
