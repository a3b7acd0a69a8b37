// A sweep's folder holds each trial's config, and an ordinary run's folder for each trial.
#pragma once

#include <string>
#include <vector>

#include "foundation/base/value.hpp"
#include "foundation/os/files.hpp"

namespace stoker::sweep {

inline constexpr int sweep_format = 1;

struct Trial {
  std::uint64_t number = 0;  // from 1
  Value values;              // by dotted key

  std::string name() const;
};

class Folder {
 public:
  explicit Folder(os::Path path) : path_(std::move(path)) {}

  const os::Path& path() const { return path_; }
  os::Path settings() const { return path_ / "sweep.toml"; }
  os::Path best() const { return path_ / "best.toml"; }
  os::Path configs() const { return path_ / "configs"; }
  os::Path logs() const { return path_ / "logs"; }
  os::Path config_of(const Trial& trial) const { return configs() / (trial.name() + ".toml"); }
  os::Path log_of(const Trial& trial) const { return logs() / (trial.name() + ".log"); }
  os::Path run_of(const Trial& trial) const { return path_ / trial.name(); }

  bool holds_sweep() const { return os::exists(listing()); }
  // Creates the folder if needed, and locks it. Throws if another sweep has the lock.
  os::File lock() const;

  std::vector<Trial> read_trials() const;
  void write_trials(const std::vector<Trial>& trials) const;

  // Works like review::overview_of(), but gives the state "waiting" to a trial that hasn't begun.
  Value overview_of(const Trial& trial) const;

 private:
  os::Path listing() const { return path_ / "sweep.json"; }

  os::Path path_;
};

}  // namespace stoker::sweep
