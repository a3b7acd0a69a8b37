// The script that `stoker submit` and `stoker sweep` give to Slurm.
#pragma once

#include <string>

#include "config/config.hpp"
#include "foundation/os/files.hpp"

namespace stoker::launch {

// This folder lies inside the run's folder.
inline constexpr const char* slurm_folder = "slurm";

// The name has a checksum of the text, since a job that is queued already must keep its config.
std::string config_copy_name(const std::string& toml);

// Throws if the config spells out a secret, since a stored copy of the config would lack it.
void refuse_written_secrets(const config::Config& config);

// All paths are absolute.
struct BatchJob {
  os::Path own_folder;
  // `config` and `run_folder` are shell words, in which $task is the array index, with 3 digits.
  std::string config;
  std::string run_folder;
  std::string array{};  // as --array takes it
  bool data_moved = false;
};

// Throws if the config can't be put into a script.
std::string batch_script(const config::Config& config, const BatchJob& job);

// Returns the job's id, and keeps the script in the folder.
std::string submit_script(const os::Path& own_folder, const std::string& script);

}  // namespace stoker::launch
