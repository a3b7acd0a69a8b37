// These file operations name the path in their failures.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "foundation/os/fd.hpp"

namespace stoker::os {

using Path = std::filesystem::path;

enum class Readers { any, owner };

// An open file that remembers its path for messages.
class File {
 public:
  File(Path path, int flags, Readers readers = Readers::any);

  const Fd& fd() const { return fd_; }
  const Path& path() const { return path_; }

  std::uint64_t size() const;
  void write(std::string_view bytes) const;
  // Appends up to `most` bytes to `into`. Returns false at the end of the file.
  bool read_more(std::string& into, std::size_t most) const;
  void truncate(std::uint64_t size) const;
  void sync() const;
  // Locks the file until the descriptor's last copy is closed. Returns false if it is locked.
  bool try_lock() const;
  bool is_locked() const;

 private:
  Path path_;
  Fd fd_;
};

std::string read_file(const Path& path);
// Returns nothing if the file can't be read, as is common in /proc and /sys.
std::optional<std::string> try_read_file(const Path& path);

// Replaces a file atomically: readers see the old text or the new, even after a power cut.
void replace_file(const Path& path, std::string_view text, Readers readers = Readers::any);

bool exists(const Path& path);
void make_folders(const Path& path);
// Returns false if the path already exists.
bool make_new_folder(const Path& path);
void sync_folder(const Path& path);
void rename(const Path& from, const Path& to);
void remove_tree(const Path& path);

// A private folder in TMPDIR. The destructor removes the folder and its contents.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::string& name);
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const Path& path() const { return path_; }

 private:
  Path path_;
};

// Returns the sorted names, or an empty list if the folder doesn't exist.
std::vector<std::string> names_in(const Path& folder);

}  // namespace stoker::os
