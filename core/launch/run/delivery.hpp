// What `run` and `sync` share about trackers.
#pragma once

#include <string>
#include <vector>

#include "storage/journal/run_folder.hpp"
#include "supervisor/processes/trackers.hpp"

namespace stoker::launch {

// `job` needs only `config`, `libraries` and `in_python`. Polls begin at the record `first_seq`.
ipc::Job trackers_job(const ipc::Job& job, const journal::RunFolder& folder, Value summary,
                      std::uint64_t first_seq);

// Warns of each tracker that has not received everything. Returns a line for each URL, and the
// command that delivers the rest.
std::string report_delivery(const std::vector<supervisor::Trackers::Result>& results,
                            const journal::RunFolder& folder,
                            const std::vector<std::string>& overrides,
                            supervisor::Console& console);

}  // namespace stoker::launch
