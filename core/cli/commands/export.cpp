#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "foundation/base/text.hpp"
#include "foundation/printing/output.hpp"
#include "launch/run/checkpoint_run.hpp"
#include "storage/checkpoint/weights.hpp"
#include "storage/sweep/settings.hpp"

namespace stoker::cli {
namespace {

// The files are written in a hidden folder inside the export's, and moved out once all are whole.
class ExportFolder {
 public:
  explicit ExportFolder(os::Path path) : path_(std::move(path)), is_new_(!os::exists(path_)) {
    std::error_code ignored;
    const bool is_folder = std::filesystem::is_directory(path_, ignored);
    if (is_folder) {
      os::remove_tree(draft());
    }
    if (!is_new_ && (!is_folder || !os::names_in(path_).empty())) {
      throw bad_input(
          fmt::format("{} is not an empty folder; choose another with --out", path_.string()));
    }
    os::make_folders(draft());
  }
  ExportFolder(const ExportFolder&) = delete;
  ExportFolder& operator=(const ExportFolder&) = delete;

  ~ExportFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(draft(), ignored);
    if (is_new_) {
      std::filesystem::remove(path_, ignored);  // This fails unless the folder is empty.
    }
  }

  os::Path draft() const { return path_ / ".tmp-export"; }

  // Returns the files' names.
  std::vector<std::string> commit() const {
    std::vector<std::string> names = os::names_in(draft());
    // The safetensors library ignores the umask, and makes files that only their owner can read.
    using std::filesystem::perms;
    const perms readers =
        std::filesystem::status(draft()).permissions() & (perms::group_read | perms::others_read);
    for (const std::string& name : names) {
      std::error_code ignored;
      std::filesystem::permissions(draft() / name, readers, std::filesystem::perm_options::add,
                                   ignored);
      os::rename(draft() / name, path_ / name);
    }
    return names;
  }

 private:
  os::Path path_;
  bool is_new_;
};

void export_from_script(const review::Choice& choice, const os::Path& folder,
                        supervisor::Context& context) {
  const auto progress = [&] { context.heartbeat.beat(); };
  const checkpoint::Store store(choice.folder.checkpoints());
  checkpoint::write_weights(
      checkpoint::open_for_reading(store, choice.step, progress).group("model").joined(), folder,
      progress);
}

}  // namespace

int export_command(const Arguments& arguments, supervisor::Context& context) {
  context.heartbeat.begin("opening " + arguments.target, {launch::unconfigured_setup_seconds});
  const review::Choice choice =
      review::choose_checkpoint(sweep::run_meant_by(arguments.target), arguments.checkpoint);
  const ExportFolder folder(arguments.out);
  if (choice.folder.read_summary().has("script")) {
    export_from_script(choice, folder.draft(), context);
  } else {
    std::vector<std::string> overrides = arguments.overrides;
    overrides.insert(overrides.end(), {"runtime.ranks=1", "runtime.device=cpu"});
    launch::CheckpointRun command(
        {choice.folder.path(), std::to_string(choice.step), {}, overrides}, STOKER_TASK_EXPORT,
        context);
    if (const supervisor::RunEnd run_end = command.export_to(folder.draft());
        run_end.outcome.state != supervisor::Outcome::State::completed) {
      return run_end.exit_status();
    }
  }
  const std::vector<std::string> names = folder.commit();
  if (names.empty()) {
    throw bad_input(
        fmt::format("{} gives no weights; a script must register its module under the name model",
                    choice.path().string()));
  }
  context.console.finish();
  print(on_one_line(fmt::format("exported {}{} to {}: {}", choice.path().string(),
                                choice.reason.empty() ? "" : " (" + choice.reason + ")",
                                arguments.out, join(names, ", "))) +
        "\n");
  return 0;
}

}  // namespace stoker::cli
