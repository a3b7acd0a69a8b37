#pragma once

#include <optional>
#include <string>

#include "foundation/base/value.hpp"
#include "foundation/os/files.hpp"

namespace stoker::journal {

// This versions the folder's layout, run.json and the journal. Checkpoints have their own version.
inline constexpr int run_format = 1;

class RunFolder {
 public:
  explicit RunFolder(os::Path path) : path_(std::move(path)) {}

  // Throws unless the folder holds a run in a format that this program knows.
  static RunFolder existing(const os::Path& path);

  const os::Path& path() const { return path_; }
  os::Path config() const { return path_ / "config.toml"; }
  os::Path summary() const { return path_ / "run.json"; }
  os::Path prepared() const { return path_ / "prepared.json"; }
  os::Path code() const { return path_ / "code.tar"; }
  os::Path diff() const { return path_ / "git.diff"; }
  os::Path recipe() const { return path_ / "clone.json"; }
  os::Path events() const { return path_ / "events.jsonl"; }
  os::Path checkpoints() const { return path_ / "checkpoints"; }
  os::Path logs() const { return path_ / "logs"; }
  os::Path log_of(const std::string& process) const { return logs() / (process + ".log"); }
  os::Path incidents() const { return path_ / "incidents"; }
  os::Path trackers() const { return path_ / "trackers"; }
  os::Path lock() const { return path_ / ".lock"; }
  // This file exists only while the nodes connect to each other.
  os::Path invitation() const { return path_ / ".invitation"; }

  bool holds_run() const;
  // Returns a file of the user's that a new run would overwrite, if there is one.
  std::optional<os::Path> file_in_the_way() const;

  // Reads run.json. Returns null if it is missing or damaged, and throws if its format is too new.
  Value read_summary() const;
  void write_summary(const Value& summary) const;

  // Returns the text that each table's plugin has prepared, or null if there is none.
  Value read_prepared() const;
  void write_prepared(const Value& results) const;

 private:
  os::Path path_;
};

// An exclusive lock on a run's folder. The kernel releases it when its last holder dies, so there
// is never a stale lock to clear. The lock's file also carries the live status.
class RunLock {
 public:
  // Throws, naming the holder, if another run has the lock.
  explicit RunLock(const RunFolder& folder);

  // A process that inherits this descriptor holds the lock too.
  const os::Fd& fd() const { return file_.fd(); }

  void publish(const Value& status) const;

 private:
  os::File file_;
};

struct Published {
  bool held = false;
  Value status;  // the status that was published last; null if there is none
};

Published read_published(const RunFolder& folder);

// Returns an error message that says who holds the folder.
std::string in_use_text(const RunFolder& folder);

// Checks for both sweep.json and sweep.toml, since other tools write a sweep.json too.
bool is_sweep(const os::Path& path);

}  // namespace stoker::journal
