#include <fmt/core.h>
#include <unistd.h>

#include "base/text.hpp"
#include "checkpoint/store.hpp"
#include "cli/batch_script.hpp"
#include "cli/commands.hpp"
#include "cli/folders.hpp"
#include "cli/output.hpp"
#include "cli/preflight.hpp"
#include "cli/resume_rules.hpp"
#include "os/spawn.hpp"

namespace stoker::cli {
namespace {

// The job reads a copy of the config, and no copy holds a secret.
void refuse_written_secrets(const config::Config& config) {
  config::Problems problems;
  for (const config::Setting& setting : config.settings()) {
    if (!setting.value.is_null() && setting.variable.empty() &&
        (setting.option.secret || !setting.credentials().empty())) {
      problems.add(
          setting.origin.place,
          fmt::format(
              R"({} holds a secret, which would have to be stored for the job; put it into an environment variable, and write "${{NAME}}")",
              setting.key()));
    }
  }
  problems.throw_if_any();
}

void refuse_if_submitted(const os::Path& folder, bool may_continue) {
  refuse_if_taken(journal::RunFolder(folder), may_continue);
  if (os::exists(folder / slurm_folder / "job.sh") && !may_continue) {
    throw bad_input(
        fmt::format("a job has been submitted for {} already; add --resume to submit another, or "
                    "choose another folder",
                    folder.string()));
  }
}

// Returns the job's id.
std::string hand_to_slurm(const os::Path& folder, const std::string& script,
                          const std::string& toml) {
  constexpr double patience_seconds = 300;
  const os::Path own = folder / slurm_folder;
  const os::Path copy = own / config_copy_name(toml);
  const os::Path draft = own / "next-job.sh";
  const bool is_new = !os::exists(copy);
  os::make_folders(own);
  os::replace_file(copy, toml);
  os::replace_file(draft, script);
  const std::optional<std::string> answer =
      os::output_of({"sbatch", "--parsable", draft}, patience_seconds, STDERR_FILENO);
  if (!answer) {
    os::remove_tree(draft);
    if (is_new) {
      os::remove_tree(copy);
      ::rmdir(own.c_str());
      ::rmdir(folder.c_str());
    }
    throw bad_input(
        "sbatch has refused the job, or is not installed here; --dry-run shows the script");
  }
  os::rename(draft, own / "job.sh");
  return std::string(trim(answer->substr(0, answer->find(';'))));
}

}  // namespace

int submit_command(const Arguments& arguments, supervisor::Surroundings& surroundings) {
  const Prepared prepared =
      prepare(surroundings, arguments.target, arguments.overrides, {.runs_elsewhere = true});
  refuse_written_secrets(prepared.config);
  const std::string& name = prepared.assignment.settings.name;
  os::Path folder = arguments.out.empty() ? default_folder(name) : os::Path(arguments.out);
  const auto script = [&] {
    return batch_script(prepared.config, std::filesystem::read_symlink(os::own_program),
                        std::filesystem::current_path(),
                        std::filesystem::absolute(folder).lexically_normal(),
                        config_copy_name(prepared.unsettled_toml));
  };
  // Before anything is made, since it may be refused.
  const std::string first_script = script();
  if (!arguments.out.empty()) {
    refuse_if_submitted(folder, arguments.resume);
    if (const std::optional<Value> manifest =
            checkpoint::Store(journal::RunFolder(folder).checkpoints()).newest_manifest()) {
      refuse_unless_continuable(prepared, *manifest, folder);
    }
  }
  if (arguments.dry_run) {
    print(first_script);
    return 0;
  }
  folder = arguments.out.empty() ? make_default_folder(name) : folder;
  surroundings.pulse.begin("waiting for sbatch", {});
  const std::string job =
      hand_to_slurm(std::filesystem::absolute(folder), script(), prepared.unsettled_toml);
  print(
      printable(fmt::format("{}: submitted as job {}\nlog:        {}\nfolder:     {}\n", name, job,
                            (folder / slurm_folder / (job + ".log")).string(), folder.string())));
  return 0;
}

}  // namespace stoker::cli
