// The checkpoints/ folder. A folder named step-N is always whole: it gets that name, and loses it,
// by a rename. docs/formats.md describes what is inside.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "foundation/base/value.hpp"
#include "foundation/os/files.hpp"
#include "foundation/os/memory.hpp"
#include "storage/checkpoint/safetensors.hpp"

namespace stoker::checkpoint {

inline constexpr int checkpoint_format = 2;
// A checkpoint whose folder holds a file of this name is never removed.
inline constexpr const char* keep_file = "keep";

// One rank's part of a checkpoint, in memory.
struct Snapshot {
  std::uint64_t step = 0;
  std::string transaction;                  // tells apart two saves of one step
  Value manifest;                           // the store adds format and step
  std::map<std::string, TensorFile> files;  // by name, without ".safetensors"
  std::set<std::string> per_rank;           // the files of which each rank has its own
};

// Names the file in which a rank keeps what differs from rank 0's file `stem`.
std::string stem_for_rank(const std::string& stem, unsigned rank);

// Gives the entry that the manifest's "files" would have for this file.
Value describe_file(TensorFile& file, const std::function<void()>& progress);

// A checkpoint whose files are mapped, so that they outlive its removal.
struct Opened {
  // Gives a file's tensors, or null if it is unlisted or damaged. The first call checks the file.
  const std::vector<Tensor>* find(const std::string& stem) const;
  bool lists(const std::string& stem) const {
    return files.contains(stem) || unchecked.contains(stem);
  }

  // Calls `read`, and then throws if a file that it has asked `find` for is missing or damaged.
  void read_with(const std::function<void()>& read) const;

  struct Unchecked {
    std::string_view bytes;
    std::string checksum;
    std::string damage;
  };

  std::uint64_t step = 0;
  os::Path folder;
  Value manifest;
  std::function<void()> progress;
  // Both are by name, without ".safetensors". `files` has those that have passed their checksums.
  mutable std::map<std::string, std::vector<Tensor>> files;
  mutable std::map<std::string, Unchecked> unchecked;
  mutable std::string damage;         // of the first damaged file that was asked for
  std::vector<os::Mapping> mappings;  // which the tensors point into
};

class Store {
 public:
  using Notice = std::function<void(const std::string& text)>;
  using Progress = std::function<void()>;

  explicit Store(os::Path folder) : folder_(std::move(folder)) {}

  os::Path path_of(std::uint64_t step) const;

  // Oldest first.
  std::vector<std::uint64_t> steps() const;

  // Nothing if it is missing or damaged. Throws if its format is newer than ours.
  std::optional<Value> manifest(std::uint64_t step) const;
  std::optional<Value> newest_manifest() const;

  // One that the holder of the lock has just opened. Nothing if it looks damaged from here.
  std::optional<Opened> read(std::uint64_t step, const Progress& progress) const;
  // Checks only the file `stem` now, and the others if they are asked for. The result's `damage`
  // says what is wrong.
  Opened read_lazily(std::uint64_t step, const std::string& stem, const Progress& progress) const;

  // The rest is for the holder of the run's lock.

  // A damaged one gets a notice, and is set aside under another name.
  std::optional<Opened> open(std::uint64_t step, const Notice& notice,
                             const Progress& progress) const;
  // Likewise for each damaged one that is newer.
  std::optional<Opened> open_newest(const Notice& notice, const Progress& progress) const;

  // Writes and syncs one rank's files in a folder that readers ignore, and adds them to the
  // manifest.
  void stage(Snapshot& snapshot, const Progress& progress) const;

  // Once all ranks have staged their files, this writes the manifest and gives the checkpoint its
  // name, in place of any other of that step.
  void commit(const Snapshot& snapshot, const Progress& progress) const;

  void remove(std::uint64_t step) const;

  // Clears what an interrupted save or removal left.
  void sweep() const;

 private:
  os::Path hidden(std::string_view prefix, std::uint64_t step) const;
  os::Path draft_of(const Snapshot& snapshot) const;
  Opened map_files(std::uint64_t step, const Progress& progress) const;
  Opened check_files(std::uint64_t step, const Progress& progress) const;

  os::Path folder_;
};

// From a name like "step-000000500".
std::optional<std::uint64_t> step_named(const std::string& name);

// A safetensors file, as the group "model". One that is part of a checkpoint is held against its
// checksum.
Opened open_weights(const os::Path& file, const Store::Progress& progress);

}  // namespace stoker::checkpoint
