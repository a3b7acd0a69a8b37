// Decides which code a command runs, and stores that code for the commands that Stoker starts.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "foundation/base/value.hpp"
#include "storage/journal/run_folder.hpp"

namespace stoker::launch {

// Makes this command run kept code instead of today's files: the archive `given` with --code, or
// the run's own if Slurm has requeued the job that launched it. It must precede the probe.
void adopt_launch_code(const os::Path& given, const std::optional<os::Path>& folder);

// Returns whether Slurm has requeued the job that launched the run in this folder.
bool is_requeued(const journal::RunFolder& folder);

// Returns "" outside a Slurm job.
std::string slurm_job_id();

// Returns where a job or a trial will find this command's code, or "" if the user has no code. The
// name has a checksum of the code, since a job that is queued already must keep its version.
os::Path code_copy_in(const os::Path& folder);
// Returns the option that names such a copy, as a word for the shell with a space before it.
std::string code_option(const os::Path& file);
// Does nothing for the path "".
void store_code_copy(const os::Path& file);

// Returns the files that differ from those in the folder's archive. The two tables are the settings
// of the last start and of this one, whose python.directory differs if the project has moved.
std::vector<std::string> changed_code(const journal::RunFolder& folder, const Value& before,
                                      const Value& now);

}  // namespace stoker::launch
