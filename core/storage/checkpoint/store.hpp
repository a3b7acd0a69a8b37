// In checkpoints/, a folder named step-N is always complete, since it gets and loses that name by a
// rename. docs/formats.md describes its contents.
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
#include "storage/checkpoint/shards.hpp"

namespace stoker::checkpoint {

inline constexpr int checkpoint_format = 2;
// A checkpoint whose folder holds a file of this name is never removed.
inline constexpr const char* keep_file = "keep";
// A checkpoint that has this group lacks weights, which the model gets as it did at the run's
// start.
inline constexpr const char* frozen_group = "frozen";
inline constexpr const char* weights_file = "model.safetensors";

// One rank's part of a checkpoint, in memory.
struct Snapshot {
  std::uint64_t step = 0;
  std::string transaction;                  // tells apart two saves of one step
  Value manifest;                           // the store adds format and step
  std::map<std::string, TensorFile> files;  // by name, without ".safetensors"
  std::set<std::string> per_rank;           // the files that each rank writes for itself
  TensorMemory* memory = nullptr;           // null for the heap
  std::set<std::string> unbounded{};        // the weights that need not be finite

  TensorFile& file(const std::string& stem) {
    return files.try_emplace(stem, memory).first->second;
  }

  // Call this on rank 0 once all is put. It leaves no file that has only a part of a group under
  // the whole group's name.
  void move_sharded_groups();

  // Returns the name of a weight that holds a NaN or an infinity.
  std::optional<std::string> find_non_finite() const;
};

// Names the file in which a rank keeps what differs from rank 0's file `stem`.
std::string stem_for_rank(const std::string& stem, unsigned rank);

// Returns the entry that the manifest's "files" would have for this file.
Value describe_file(TensorFile& file, const std::function<void()>& progress);

// An open checkpoint. Its files are mapped, so they stay readable if the checkpoint is removed.
struct Opened {
  // Returns a file's tensors, or null if it is unlisted or damaged. The first call checks the file.
  const std::vector<Tensor>* find(const std::string& stem) const;
  bool lists(const std::string& stem) const {
    return files.contains(stem) || unchecked.contains(stem);
  }

  // Returns the tensors of the file `stem` and of its shards' files. Damaged files are left out.
  Group group(const std::string& stem) const;

  // Calls `read`, and then throws if a file that it has asked `find` for is missing or damaged.
  void read_with(const std::function<void()>& read) const;

  struct Unchecked {
    std::string_view bytes;
    std::string checksum;  // "" if another process has checked it
    std::string damage;
  };

  std::uint64_t step = 0;
  os::Path folder;  // empty for a snapshot
  Value manifest;
  std::function<void()> progress;
  // Both are by name, without ".safetensors". `files` has those that have passed their checksums.
  mutable std::map<std::string, std::vector<Tensor>> files;
  mutable std::map<std::string, Unchecked> unchecked;
  mutable std::string damage;  // what is wrong with the first damaged file that was asked for
  std::vector<os::Mapping> mappings;  // the tensors point into these
};

class Store {
 public:
  using Notice = std::function<void(const std::string& text)>;
  using Progress = std::function<void()>;

  explicit Store(os::Path folder) : folder_(std::move(folder)) {}

  const os::Path& folder() const { return folder_; }
  os::Path path_of(std::uint64_t step) const;
  os::Path draft_of(const Snapshot& snapshot) const;

  // Returns the checkpoints' steps, oldest first.
  std::vector<std::uint64_t> steps() const;

  // Returns nothing if the manifest is missing or damaged. Throws if its format is too new.
  std::optional<Value> manifest(std::uint64_t step) const;
  std::optional<Value> newest_manifest() const;

  // Reads a checkpoint that the lock's holder has just opened. Returns nothing if it looks damaged.
  // With `trusts_shards`, it checks only the sizes of shards' files, of which a rank reads little.
  std::optional<Opened> read(std::uint64_t step, const Progress& progress,
                             bool trusts_shards = false) const;
  // Checks only the group `stem` now, and the others if they are asked for. The result's `damage`
  // says what is wrong.
  Opened read_lazily(std::uint64_t step, const std::string& stem, const Progress& progress) const;

  // Only the holder of the run's lock may call the functions below.

  // If the checkpoint is damaged, this calls `notice`, renames the folder and returns nothing.
  std::optional<Opened> open(std::uint64_t step, const Notice& notice,
                             const Progress& progress) const;
  // Opens the newest intact checkpoint, and sets newer, damaged ones aside as open() does. It
  // ignores those before `least_step`.
  std::optional<Opened> open_newest(const Notice& notice, const Progress& progress,
                                    std::uint64_t least_step = 0) const;

  // Writes and syncs one rank's files in a hidden folder, and adds them to the snapshot's manifest.
  void stage(Snapshot& snapshot, const Progress& progress) const;

  // Writes the manifest and renames the folder to step-N, replacing any checkpoint of that step.
  // All ranks must have staged their files first.
  void commit(const Snapshot& snapshot, const Progress& progress) const;

  void remove(std::uint64_t step) const;

  // Cleans up after an interrupted save or removal.
  void clear_leftovers() const;

 private:
  os::Path hidden(std::string_view prefix, std::uint64_t step) const;
  Opened map_files(std::uint64_t step, const Progress& progress) const;

  os::Path folder_;
};

// Writes a new file, and returns its entry for a manifest's "files".
Value write_synced(const os::Path& path, const std::vector<std::string_view>& pieces,
                   const Store::Progress& progress);

// Parses a name such as "step-000000500".
std::optional<std::uint64_t> step_named(const std::string& name);

// Returns whether the manifest's checkpoint needs the run's model.weights.
bool lacks_frozen_weights(const Value& manifest);

}  // namespace stoker::checkpoint
