#include "launch/run/launch_code.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "foundation/base/checksum.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/tar.hpp"
#include "foundation/printing/output.hpp"
#include "ipc/kept_code.hpp"

namespace stoker::launch {
namespace {

std::string variable_or_empty(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string read_code(const os::Path& file) {
  std::optional<std::string> archive = os::try_read_file(file);
  if (!archive || os::read_tar(*archive).whole_bytes != archive->size()) {
    throw bad_input(fmt::format(
        "the kept code in {} is missing, unreadable or damaged; start the run again by hand, "
        "without --code, and it takes today's files",
        file.string()));
  }
  return std::move(*archive);
}

}  // namespace

std::string slurm_job_id() { return variable_or_empty("SLURM_JOB_ID"); }

bool is_requeued(const journal::RunFolder& folder) {
  return parse_count(variable_or_empty("SLURM_RESTART_COUNT")).value_or(0) > 0 &&
         folder.read_summary()["slurm_job"] == Value(slurm_job_id());
}

void adopt_launch_code(const os::Path& given, const std::optional<os::Path>& folder) {
  std::string archive = given.empty() ? "" : read_code(given);
  if (folder) {
    // The run's own archive also has the files that the run was the first to import.
    const journal::RunFolder run(*folder);
    if (given.empty() ? os::exists(run.code()) && is_requeued(run)
                      : os::try_read_file(run.code()).value_or("").starts_with(archive)) {
      archive = read_code(run.code());
    }
  }
  ipc::KeptCode::of_this_process().replace(archive);
}

os::Path code_copy_in(const os::Path& folder) {
  const std::string archive = ipc::KeptCode::of_this_process().archive();
  return archive.empty() ? "" : folder / fmt::format("code-{}.tar", checksum(archive));
}

std::string code_option(const os::Path& file) {
  return file.empty() ? "" : " --code " + shell_word(file);
}

void store_code_copy(const os::Path& file) {
  if (!file.empty()) {
    ipc::KeptCode::of_this_process().store(file);
  }
}

std::vector<std::string> changed_code(const journal::RunFolder& folder, const Value& before,
                                      const Value& now) {
  const std::string old_archive = os::try_read_file(folder.code()).value_or("");
  const std::string archive = ipc::KeptCode::of_this_process().archive();
  const os::TarContents kept = os::read_tar(archive);
  const char* key = now.has("script.directory") ? "script.directory" : "python.directory";
  const os::Path old_project = before[key].text_or("");
  const os::Path project = now[key].text_or(old_project.string());
  std::vector<std::string> changed;
  for (const auto& [name, content] : os::read_tar(old_archive).files) {
    const os::Path old_path = "/" + name;
    // Such an entry is a folder's listing, which stoker/_user_code/kept_code.py has made.
    if (old_path.filename() == ".modules") {
      continue;
    }
    const os::Path relative = old_path.lexically_relative(old_project);
    const bool is_in_project = !relative.empty() && *relative.begin() != "..";
    const os::Path path = is_in_project ? project / relative : old_path;
    const auto found = kept.files.find(path.relative_path());
    const std::optional<std::string> today =
        found != kept.files.end() ? std::string(found->second) : os::try_read_file(path);
    // Outside the project, a missing file is usually one that a library had generated.
    if (today ? *today != content : is_in_project) {
      changed.push_back(is_in_project ? relative : path);
    }
  }
  return changed;
}

}  // namespace stoker::launch
