#include <fmt/core.h>
#include <unistd.h>

#include "cli/commands/commands.hpp"
#include "foundation/base/text.hpp"
#include "foundation/printing/output.hpp"
#include "launch/preflight/preflight.hpp"
#include "launch/run/folders.hpp"
#include "launch/run/launch_code.hpp"
#include "launch/run/resume_rules.hpp"
#include "launch/run/slurm_script.hpp"
#include "storage/checkpoint/store.hpp"

namespace stoker::cli {
namespace {

void refuse_if_submitted(const os::Path& folder, bool may_continue) {
  launch::refuse_if_taken(journal::RunFolder(folder), may_continue);
  if (os::exists(folder / launch::slurm_folder / "job.sh") && !may_continue) {
    throw bad_input(
        fmt::format("a job has been submitted for {} already; add --resume to submit another, or "
                    "choose another folder",
                    folder.string()));
  }
}

// Returns the job's id.
std::string hand_to_slurm(const os::Path& folder, const std::string& script,
                          const std::string& toml) {
  const os::Path own = folder / launch::slurm_folder;
  const os::Path copy = own / launch::config_copy_name(toml);
  const bool is_new = !os::exists(copy);
  os::make_folders(own);
  os::replace_file(copy, toml);
  launch::store_code_copy(launch::code_copy_in(own));
  try {
    return launch::submit_script(own, script);
  } catch (const Failure&) {
    if (is_new) {
      os::remove_tree(copy);
      if (!os::exists(own / "job.sh") && !launch::code_copy_in(own).empty()) {
        os::remove_tree(launch::code_copy_in(own));
      }
      ::rmdir(own.c_str());
      ::rmdir(folder.c_str());
    }
    throw;
  }
}

}  // namespace

int submit_command(const Arguments& arguments, supervisor::Context& context) {
  const launch::Prepared prepared =
      launch::prepare(context, arguments.target, arguments.overrides, {.runs_elsewhere = true});
  launch::refuse_written_secrets(prepared.config);
  const std::string& name = prepared.settings.name;
  os::Path folder = arguments.out.empty() ? launch::default_folder(name) : os::Path(arguments.out);
  const auto script = [&] {
    const os::Path whole = std::filesystem::absolute(folder).lexically_normal();
    const os::Path own = whole / launch::slurm_folder;
    const std::string config = shell_word(own / launch::config_copy_name(prepared.unsettled_toml)) +
                               launch::code_option(launch::code_copy_in(own));
    return launch::batch_script(prepared.config,
                                {own, config, shell_word(whole), "", arguments.data_moved});
  };
  // The script is generated before any folder is made, since generating it may throw.
  const std::string first_script = script();
  if (!arguments.out.empty()) {
    refuse_if_submitted(folder, arguments.resume);
    if (const std::optional<Value> manifest =
            checkpoint::Store(journal::RunFolder(folder).checkpoints()).newest_manifest()) {
      launch::refuse_unless_continuable(prepared, *manifest, folder, arguments.data_moved);
    }
  }
  if (arguments.dry_run) {
    print(first_script);
    return 0;
  }
  folder = arguments.out.empty() ? launch::make_default_folder(name) : folder;
  context.heartbeat.begin("waiting for sbatch", {});
  const std::string job =
      hand_to_slurm(std::filesystem::absolute(folder), script(), prepared.unsettled_toml);
  print(printable(fmt::format("{}: submitted as job {}\nlog:        {}\nfolder:     {}\n", name,
                              job, (folder / launch::slurm_folder / (job + ".log")).string(),
                              folder.string())));
  return 0;
}

}  // namespace stoker::cli
