// What `run` and `sync` share about trackers.
#pragma once

#include <string>
#include <vector>

#include "config/config.hpp"
#include "storage/journal/run_folder.hpp"
#include "supervisor/processes/trackers.hpp"

namespace stoker::launch {

// `job` needs only `config`, `libraries` and `in_python`. Polls begin at the record `first_seq`.
ipc::Job trackers_job(const ipc::Job& job, const journal::RunFolder& folder, Value summary,
                      std::uint64_t first_seq);

// Returns the overrides that `stoker sync` needs for the secrets that config.toml leaves out, as
// " KEY=..." for each.
std::string left_out_secrets(const config::Config& config);

// Warns of each tracker that has not received everything. Returns a line for each URL, and the
// command that delivers the rest, if one can. That command ends in `more_words`.
std::string report_delivery(const std::vector<supervisor::Trackers::Result>& results,
                            const journal::RunFolder& folder, const std::string& more_words,
                            supervisor::Console& console);

}  // namespace stoker::launch
