// The script that `stoker submit` gives to Slurm.
#pragma once

#include <string>

#include "config/config.hpp"
#include "os/files.hpp"

namespace stoker::cli {

// Inside the run's folder.
inline constexpr const char* slurm_folder = "slurm";

// A name of its own for each content, since a job that is queued already must keep its config.
std::string config_copy_name(const std::string& toml);

// All paths are absolute. Throws if the config can't be put into a script.
std::string batch_script(const config::Config& config, const os::Path& program,
                         const os::Path& working_folder, const os::Path& run_folder,
                         const std::string& copy_name);

}  // namespace stoker::cli
