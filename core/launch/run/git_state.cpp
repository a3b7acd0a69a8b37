#include "launch/run/git_state.hpp"

#include <map>

#include "config/diff_redaction.hpp"
#include "config/redaction.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/os/install.hpp"
#include "foundation/os/spawn.hpp"
#include "foundation/os/tar.hpp"
#include "ipc/kept_code.hpp"

namespace stoker::launch {
namespace {

struct Git {
  os::Path folder;
  double deadline;
  std::vector<std::string> launcher{};  // such as `env NAME=VALUE`

  std::optional<std::string> ask(const std::vector<std::string>& words) const {
    std::vector<std::string> command = launcher;
    command.insert(command.end(),
                   {"git", "--no-optional-locks", "--literal-pathspecs", "-C", folder});
    command.insert(command.end(), words.begin(), words.end());
    return os::output_of(command, (deadline - os::steady_seconds()) / 2);
  }

  std::string line(const std::vector<std::string>& words) const {
    return std::string(trim(ask(words).value_or("")));
  }
};

using Files = std::map<std::string, std::string>;  // contents, by path in the repository

// Returns the kept files that git would not show as the run has them: those that are untracked, and
// those that have been edited since a sweep or a job was launched.
Files unseen_code(const Git& git, std::vector<std::string>& outside) {
  const std::string archive = ipc::KeptCode::of_this_process().archive();
  Files kept;
  for (const auto& [name, content] : os::read_tar(archive).files) {
    std::error_code ignored;
    const os::Path path = std::filesystem::weakly_canonical("/" + name, ignored);
    // The archive also has built plugins, folders' listings and Stoker's examples.
    if ((path.extension() != ".py" && path.extension() != ".sh") ||
        path.string().starts_with(os::prefix_path("share"))) {
      continue;
    }
    if (const os::Path inner = path.lexically_relative(git.folder);
        inner.empty() || *inner.begin() == "..") {
      outside.push_back(path);
    } else {
      kept[inner] = content;
    }
  }
  std::vector<std::string> listing{"ls-files", "-z", "--others", "--exclude-standard", "--"};
  for (const auto& [name, content] : kept) {
    listing.push_back(name);
  }
  const std::string untracked = '\0' + (kept.empty() ? "" : git.ask(listing).value_or(""));
  std::erase_if(kept, [&](const auto& file) {
    return untracked.find('\0' + file.first + '\0') == std::string::npos &&
           os::try_read_file(git.folder / file.first) == file.second;
  });
  return kept;
}

// Stages the working tree and `files` in a scratch index, so that the repository isn't touched.
// Returns nothing if that fails.
std::optional<Git> staged(const Git& git, const Files& files, const os::Path& scratch) {
  std::error_code ignored;
  std::filesystem::copy_file(git.folder / git.line({"rev-parse", "--git-path", "index"}),
                             scratch / "index", ignored);
  os::make_folders(scratch / "objects");
  const os::Path objects = git.folder / git.line({"rev-parse", "--git-path", "objects"});
  const Git apart{git.folder,
                  git.deadline,
                  {"env", "GIT_INDEX_FILE=" + (scratch / "index").string(),
                   "GIT_OBJECT_DIRECTORY=" + (scratch / "objects").string(),
                   "GIT_ALTERNATE_OBJECT_DIRECTORIES=" + objects.string()}};
  std::vector<std::string> adding{"--work-tree", scratch / "tree", "add", "--force", "--"};
  for (const auto& [name, content] : files) {
    const os::Path copy = scratch / "tree" / name;
    os::make_folders(copy.parent_path());
    os::replace_file(copy, content);
    if (const auto original = std::filesystem::status(git.folder / name, ignored);
        exists(original)) {
      std::filesystem::permissions(copy, original.permissions(), ignored);
    }
    adding.push_back(name);
  }
  return apart.ask({"add", "--update"}) && apart.ask(adding) ? std::optional(apart) : std::nullopt;
}

// Returns nothing if the changes can't be recorded.
std::optional<std::string> diff_of(const Git& git, const char* option, const Secrets& secrets) {
  constexpr std::size_t most_bytes = 1U << 20U;
  std::string masked;
  // A masked line of context would keep the patch from applying, so it is tried without any.
  for (const char* context : {"--unified=3", "--unified=0"}) {
    const auto diff = git.ask({"diff-index", option, "--binary", context, "HEAD"});
    if (!diff || diff->size() > most_bytes || escape_invalid_utf8(*diff) != *diff ||
        diff->find("\n+Subproject commit ") != std::string::npos) {
      return std::nullopt;
    }
    masked = config::masked_diff(*diff, secrets);
    if (masked == *diff) {
      break;
    }
  }
  return masked;
}

std::string remote_of(const Git& git) {
  std::string remote = git.line({"ls-remote", "--get-url"});
  // Over HTTP, the user's name may be a token.
  if (const std::string user(credentials_in_url(remote));
      remote.starts_with("http") && !user.empty()) {
    replace_all(remote, user + "@", "");
  }
  // An agent would look for a relative path in its own folder.
  return remote.starts_with('.') ? (git.folder / remote).lexically_normal().string()
                                 : config::masked(remote).text();
}

}  // namespace

GitState git_state(const std::vector<os::Path>& folders, const Secrets& secrets) {
  const double deadline = os::steady_seconds() + git_seconds;
  for (const os::Path& folder : folders) {
    const std::vector<std::string> head =
        split(Git{folder, deadline}.line(
                  {"rev-parse", "--show-toplevel", "HEAD", "--abbrev-ref", "HEAD"}),
              '\n');
    if (head.size() < 3) {
      continue;
    }
    const Git git{head[0], deadline};
    GitState state{Value::table({{"git_commit", head[1]},
                                 {"git_branch", head[2] == "HEAD" ? "" : head[2]},
                                 {"git_remote", remote_of(git)},
                                 {"git_root", head[0]}})};
    std::optional<std::string> diff = diff_of(git, "--patch", secrets);
    if (const Files unseen = unseen_code(git, state.outside); diff && !unseen.empty()) {
      diff.reset();
      try {
        const os::TemporaryFolder scratch("stoker-git");
        if (const std::optional<Git> apart = staged(git, unseen, scratch.path())) {
          diff = diff_of(*apart, "--cached", secrets);
        }
      } catch (const Failure&) {  // NOLINT(bugprone-empty-catch)
        // The run is then dirty, without a diff.
      }
    }
    state.description.set("git_dirty", diff != "");
    state.diff = diff.value_or("");
    return state;
  }
  return {};
}

}  // namespace stoker::launch
