#pragma once

#include "config/config.hpp"
#include "launch/preflight/probe_session.hpp"

namespace stoker::launch {

// Throws if the script's command can't be started on this machine.
void check_script_command(const config::Config& config);

// Returns a command that keeps the files which the script may import. It is empty if the script is
// not Python.
std::vector<std::string> code_search_command(const config::Config& config);

// Keeps the source files that the command names. If the script will start later, as a job or a
// trial, it also runs the search.
void keep_script_code(const config::Config& config, bool starts_later, ProbeSession& session);

}  // namespace stoker::launch
