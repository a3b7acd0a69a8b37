// A run's folder: where things are, who holds it, and what it says about itself.
#pragma once

#include <optional>
#include <string>

#include "foundation/base/value.hpp"
#include "foundation/os/files.hpp"

namespace stoker::journal {

// Of the folder's layout, run.json and the journal. A checkpoint has a version of its own.
inline constexpr int run_format = 1;

class RunFolder {
 public:
  explicit RunFolder(os::Path path) : path_(std::move(path)) {}

  // Throws unless it holds a run, in a format that this program knows.
  static RunFolder existing(const os::Path& path);

  const os::Path& path() const { return path_; }
  os::Path config() const { return path_ / "config.toml"; }
  os::Path summary() const { return path_ / "run.json"; }
  os::Path prepared() const { return path_ / "prepared.json"; }
  os::Path code() const { return path_ / "code.tar"; }
  os::Path events() const { return path_ / "events.jsonl"; }
  os::Path checkpoints() const { return path_ / "checkpoints"; }
  os::Path logs() const { return path_ / "logs"; }
  os::Path log_of(const std::string& process) const { return logs() / (process + ".log"); }
  os::Path incidents() const { return path_ / "incidents"; }
  os::Path trackers() const { return path_ / "trackers"; }
  os::Path lock() const { return path_ / ".lock"; }
  // Only while the nodes meet.
  os::Path invitation() const { return path_ / ".invitation"; }

  bool holds_run() const;
  // A file of the user's that a new run would overwrite.
  std::optional<os::Path> file_in_the_way() const;

  // run.json; null if it is missing or damaged. Throws if its format is newer than ours.
  Value read_summary() const;
  void write_summary(const Value& summary) const;

  // Texts by table; null if there are none.
  Value read_prepared() const;
  void write_prepared(const Value& results) const;

 private:
  os::Path path_;
};

// Exclusive use of a run's folder. The kernel releases it when its last holder dies, so there is
// never a stale lock to clear. The lock's file also carries the live status.
class RunLock {
 public:
  // Throws, naming the holder, if another run has it.
  explicit RunLock(const RunFolder& folder);

  // A process that inherits it holds the lock too.
  const os::Fd& fd() const { return file_.fd(); }

  void publish(const Value& status) const;

 private:
  os::File file_;
};

struct Published {
  bool held = false;
  Value status;  // the last that a holder published; null if there is none
};

Published read_published(const RunFolder& folder);

// Says who holds the folder.
std::string in_use_text(const RunFolder& folder);

// By two of its parts, since other tools write a sweep.json too.
bool is_sweep(const os::Path& path);

}  // namespace stoker::journal
