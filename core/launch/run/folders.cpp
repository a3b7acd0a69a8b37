#include "launch/run/folders.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "foundation/base/text.hpp"
#include "foundation/base/version.hpp"
#include "foundation/os/clock.hpp"
#include "ipc/channel.hpp"
#include "storage/checkpoint/store.hpp"

namespace stoker::launch {
namespace {

// `ls` and `report` don't look inside a run, so a run in such a folder would hide the others. Only
// one level is searched, since a dataset's millions of files may lie deeper.
bool is_for_many_runs(const os::Path& path) {
  // A path inside the folder is resolved, so that a final slash makes no difference.
  const auto resolved = [](const os::Path& folder) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(folder) / "inner", ignored);
  };
  const auto is_taken = [&](const std::string& name) {
    return journal::RunFolder(path / name).holds_run() || journal::is_sweep(path / name);
  };
  std::error_code ignored;
  return resolved(path) == resolved("runs") || journal::is_sweep(path) ||
         (std::filesystem::is_directory(path, ignored) &&
          std::ranges::any_of(os::names_in(path), is_taken));
}

}  // namespace

os::Path default_folder(const std::string& name, const std::string& suffix) {
  return fmt::format("runs/{}-{}", name.empty() ? "run" : as_plain_name(name),
                     suffix.empty() ? os::local_time("%Y%m%d-%H%M%S") : suffix);
}

os::Path unused_default_folder(const std::string& name) {
  const std::string first = default_folder(name);
  std::string path = first;
  for (int copy = 2; os::exists(path) || std::filesystem::is_symlink(path); ++copy) {
    path = fmt::format("{}-{}", first, copy);
  }
  return path;
}

os::Path make_default_folder(const std::string& name) {
  os::make_folders("runs");
  while (true) {
    if (os::Path path = unused_default_folder(name); os::make_new_folder(path)) {
      return path;
    }
  }
}

void warn_if_from_later_release(const journal::RunFolder& folder, supervisor::Console& console) {
  const std::string theirs =
      folder.holds_run() ? folder.read_summary()["versions"]["stoker"].text_or("") : "";
  if (::strverscmp(theirs.c_str(), std::string(version()).c_str()) > 0) {
    console.show(ipc::log_record(
        "warning",
        fmt::format(
            "{} is from Stoker {}, and this is only {}; if its config is refused, use that release",
            folder.path().string(), theirs, version())));
  }
}

void refuse_if_taken(const journal::RunFolder& folder, bool may_continue) {
  if (const auto file = folder.file_in_the_way()) {
    throw bad_input(
        fmt::format("{} is not part of a run, and a run there would overwrite it; choose another "
                    "folder with --out",
                    file->string()));
  }
  if (!folder.holds_run() && is_for_many_runs(folder.path())) {
    throw bad_input(
        fmt::format("{} is a folder for many runs, which a run there would hide; give this one its "
                    "own, as --out {}",
                    folder.path().string(), shell_word(folder.path() / "NAME")));
  }
  if (folder.holds_run() && !may_continue) {
    if (journal::read_published(folder).held) {
      throw bad_input(journal::in_use_text(folder));
    }
    const char* use = folder.read_summary()["state"] == Value("completed")      ? "extend it"
                      : checkpoint::Store(folder.checkpoints()).steps().empty() ? "start it again"
                                                                                : "continue it";
    throw bad_input(
        fmt::format("{} holds a run already; choose another folder, or add --resume to {}",
                    folder.path().string(), use));
  }
}

}  // namespace stoker::launch
