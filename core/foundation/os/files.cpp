#include "foundation/os/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace stoker::os {

File::File(Path path, int flags, Readers readers)
    : path_(std::move(path)),
      fd_(::open(path_.c_str(), flags | O_CLOEXEC, readers == Readers::owner ? 0600 : 0666)) {
  if (!fd_) {
    const int code = errno;
    throw system_failure(((flags & O_ACCMODE) == O_RDONLY ? "read " : "write ") + path_.string(),
                         code);
  }
}

std::uint64_t File::size() const {
  struct stat status {};
  if (::fstat(fd_.get(), &status) != 0) {
    throw system_failure("read " + path_.string(), errno);
  }
  return static_cast<std::uint64_t>(status.st_size);
}

void File::write(std::string_view bytes) const {
  if (!write_fully(fd_.get(), bytes)) {
    throw system_failure("write " + path_.string(), errno);
  }
}

bool File::read_more(std::string& into, std::size_t most) const {
  const std::size_t before = into.size();
  into.resize(before + most);
  const ssize_t count = TEMP_FAILURE_RETRY(::read(fd_.get(), into.data() + before, most));
  if (count < 0) {
    throw system_failure("read " + path_.string(), errno);
  }
  into.resize(before + static_cast<std::size_t>(count));
  return count > 0;
}

void File::truncate(std::uint64_t size) const {
  if (::ftruncate(fd_.get(), static_cast<off_t>(size)) != 0) {
    throw system_failure("write " + path_.string(), errno);
  }
}

void File::sync() const {
  // Some network and FUSE file systems don't support fsync, especially for folders.
  if (::fsync(fd_.get()) != 0 && errno != EINVAL && errno != ENOTSUP) {
    throw system_failure("write " + path_.string(), errno);
  }
}

bool File::try_lock() const {
  struct flock lock {};
  lock.l_type = F_WRLCK;
  if (::fcntl(fd_.get(), F_OFD_SETLK, &lock) == 0) {
    return true;
  }
  if (const int code = errno; code != EAGAIN && code != EACCES) {
    throw system_failure(
        fmt::format("lock {} (a run's folder needs a file system with locks)", path_.string()),
        code);
  }
  return false;
}

bool File::is_locked() const {
  struct flock lock {};
  lock.l_type = F_WRLCK;
  return ::fcntl(fd_.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

std::string read_file(const Path& path) {
  constexpr std::size_t piece = 16384;
  const File file(path, O_RDONLY);
  std::string text;
  while (file.read_more(text, piece)) {
  }
  return text;
}

std::optional<std::string> try_read_file(const Path& path) {
  if (::access(path.c_str(), R_OK) != 0) {
    return std::nullopt;
  }
  try {
    return read_file(path);
  } catch (const Failure&) {
    return std::nullopt;
  }
}

void replace_file(const Path& path, std::string_view text, Readers readers) {
  // The temporary name is fixed, so that the next write replaces what a killed process left behind.
  const Path draft = path.parent_path() / ("." + path.filename().string() + ".tmp");
  try {
    const File file(draft, O_WRONLY | O_CREAT | O_TRUNC, readers);
    file.write(text);
    file.sync();
    os::rename(draft, path);
  } catch (const Failure&) {
    ::unlink(draft.c_str());
    throw;
  }
  sync_folder(path.parent_path());
}

bool exists(const Path& path) { return ::access(path.c_str(), F_OK) == 0; }

void make_folders(const Path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) {
    throw system_failure("create the folder " + path.string(), error.value());
  }
}

bool make_new_folder(const Path& path) {
  if (::mkdir(path.c_str(), 0777) == 0) {
    return true;
  }
  if (errno == EEXIST) {
    return false;
  }
  throw system_failure("create the folder " + path.string(), errno);
}

void sync_folder(const Path& path) {
  File(path.empty() ? "." : path, O_RDONLY | O_DIRECTORY).sync();
}

void rename(const Path& from, const Path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) {
    const int code = errno;
    throw system_failure(fmt::format("rename {} to {}", from.string(), to.string()), code);
  }
}

void remove_tree(const Path& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  if (error) {
    throw system_failure("remove " + path.string(), error.value());
  }
}

TemporaryFolder::TemporaryFolder(const std::string& name) {
  const char* given = std::getenv("TMPDIR");
  const Path parent = given != nullptr && *given != '\0' ? given : "/tmp";
  std::string pattern = std::filesystem::absolute(parent) / (name + "-XXXXXX");
  if (::mkdtemp(pattern.data()) == nullptr) {
    throw bad_input("cannot make a folder in " + parent.string() + ": " + std::strerror(errno) +
                    "; set TMPDIR to another");
  }
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::vector<std::string> names_in(const Path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    throw system_failure("list " + folder.string(), error.value());
  }
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace stoker::os
