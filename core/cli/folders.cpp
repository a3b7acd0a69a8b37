#include "cli/folders.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "os/clock.hpp"

namespace stoker::cli {

os::Path default_folder(const std::string& name, const std::string& suffix) {
  return fmt::format("runs/{}-{}", name.empty() ? "run" : as_plain_name(name),
                     suffix.empty() ? os::local_time("%Y%m%d-%H%M%S") : suffix);
}

os::Path make_default_folder(const std::string& name) {
  const std::string first = default_folder(name);
  os::make_folders("runs");
  std::string path = first;
  for (int copy = 2; !os::make_new_folder(path); ++copy) {
    path = fmt::format("{}-{}", first, copy);
  }
  return path;
}

void refuse_if_taken(const journal::RunFolder& folder, bool may_continue) {
  if (const auto file = folder.file_in_the_way()) {
    throw bad_input(
        fmt::format("{} is not part of a run, and a run there would overwrite it; choose another "
                    "folder with --out",
                    file->string()));
  }
  if (folder.holds_run() && !may_continue) {
    const journal::Published published = journal::read_published(folder);
    throw bad_input(
        published.held
            ? journal::in_use_text(folder)
            : fmt::format(
                  "{} holds a run already; add --resume to continue it, or choose another folder",
                  folder.path().string()));
  }
}

}  // namespace stoker::cli
