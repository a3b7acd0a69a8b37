// A node's snapshots lie in one sparse memfd, which the supervisor owns, so they outlive the ranks.
// Each rank has two slots there. It writes to one while the other holds the latest sound snapshot,
// and only the supervisor knows which that is.
#pragma once

#include <array>
#include <map>

#include "storage/checkpoint/store.hpp"

namespace stoker::checkpoint {

// A snapshot's number is unique within a command, and its lowest bit is its slot.
using SnapshotNumber = std::uint64_t;

// One rank's side of the memory.
class SnapshotMemory final : public TensorMemory {
 public:
  // This pins memory for a device, until the result is destroyed.
  using Pin = std::function<std::shared_ptr<void>(void* data, std::size_t bytes)>;

  // The snapshots of all of the node's ranks together may take `most_bytes`.
  SnapshotMemory(os::Fd memory, unsigned rank, std::uint64_t most_bytes, Pin pin = {})
      : memory_(std::move(memory)), rank_(rank), most_bytes_(most_bytes), pin_(std::move(pin)) {}

  const os::Fd& fd() const { return memory_; }

  // Overwrites the slot with the tensors that are allocated from now on.
  void begin(SnapshotNumber number);
  char* allocate(std::uint64_t bytes) override;
  bool is_full() const override { return !shortage_.empty(); }
  // Makes the snapshot readable for other processes. Returns why it doesn't fit, or "".
  std::string seal(const Snapshot& snapshot);
  // Pinned memory stays allocated until the rank lets go of it too.
  void release() {
    by_room_.clear();
    slots_ = {};
  }

 private:
  struct Chunk {
    std::uint64_t offset;
    os::Mapping mapping;
    std::shared_ptr<void> pinning;
    std::uint64_t used_bytes = 0;
  };
  // Chunks stay mapped, since page faults would cost several times as much as the copy.
  struct Slot {
    std::map<const char*, Chunk> chunks;  // by address
    std::uint64_t bytes = 0;
  };

  Slot& slot() { return slots_.at(number_ % 2); }
  Chunk& add_chunk(std::uint64_t bytes);
  void write_index(const Snapshot& snapshot);

  os::Fd memory_;
  unsigned rank_;
  std::uint64_t most_bytes_;
  Pin pin_;
  SnapshotNumber number_ = 0;
  std::array<Slot, 2> slots_;
  std::multimap<std::uint64_t, Chunk*> by_room_;
  std::string shortage_;
};

// Opens a snapshot of ranks that were all on this node.
Opened open_snapshot(const os::Fd& memory, SnapshotNumber number);

// Stages the files of this node's ranks as a checkpoint's, and returns those ranks' manifests.
std::map<unsigned, Value> stage_snapshot(const os::Fd& memory, SnapshotNumber number,
                                         unsigned ranks, const Store& store,
                                         const std::string& transaction);

std::uint64_t allocated_bytes(const os::Fd& memory);
void free_snapshots(const os::Fd& memory);

}  // namespace stoker::checkpoint
