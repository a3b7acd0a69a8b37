#include "storage/checkpoint/snapshot_memory.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "foundation/base/packing.hpp"
#include "foundation/base/units.hpp"
#include "foundation/os/limits.hpp"

namespace stoker::checkpoint {
namespace {

// A slot begins with a header, which says where its index lies among its chunks.
constexpr std::uint64_t slot_bytes = 1ULL << 40U;
constexpr std::uint64_t least_chunk_bytes = 1U << 20U;

struct Header {
  SnapshotNumber number = 0;
  std::uint64_t bytes = 0;
  os::Extent index;
};

struct Entry {
  std::string name;
  DLDataType dtype;
  std::vector<std::int64_t> shape;
  os::Extent place;
  STOKER_MEMBERS(name, dtype, shape, place)
};

struct IndexedFile {
  std::string stem;
  std::vector<Entry> tensors;
  STOKER_MEMBERS(stem, tensors)
};

struct Index {
  std::uint64_t step;
  Value manifest;
  std::vector<IndexedFile> files;
  STOKER_MEMBERS(step, manifest, files)
};

std::uint64_t start_of(unsigned rank, SnapshotNumber number) {
  return (2 * std::uint64_t{rank} + number % 2) * slot_bytes;
}

void free_range(const os::Fd& memory, std::uint64_t start, std::uint64_t bytes) {
  ::fallocate(memory.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(start),
              static_cast<off_t>(bytes));
}

// Returns nothing if the rank has no part of that snapshot on this node.
std::optional<Opened> open_part(const os::Fd& memory, SnapshotNumber number, unsigned rank) {
  const std::uint64_t start = start_of(rank, number);
  Header header;
  if (::pread(memory.get(), &header, sizeof(header), static_cast<off_t>(start)) <= 0 ||
      header.number != number) {
    return std::nullopt;
  }
  Opened opened;
  const std::string_view bytes =
      opened.mappings.emplace_back(memory, start, header.bytes, os::Access::read, "a snapshot")
          .bytes();
  Index index = unpack<Index>(bytes.substr(header.index.offset, header.index.bytes)).value();
  opened.step = index.step;
  opened.manifest = std::move(index.manifest);
  for (const IndexedFile& file : index.files) {
    std::vector<Tensor>& tensors = opened.files[file.stem];
    for (const Entry& entry : file.tensors) {
      tensors.push_back({entry.name, entry.dtype, entry.shape,
                         bytes.substr(entry.place.offset, entry.place.bytes)});
    }
    sort_as_stored(tensors);
  }
  return opened;
}

}  // namespace

void SnapshotMemory::begin(SnapshotNumber number) {
  number_ = number;
  shortage_.clear();
  by_room_.clear();
  // An unused chunk means that the tensors' sizes have changed. A new process starts afresh too.
  const auto is_unused = [](const auto& each) { return each.second.used_bytes == 0; };
  if (slot().chunks.empty() || std::ranges::any_of(slot().chunks, is_unused)) {
    slot() = {{}, os::page_size()};
    free_range(memory_, start_of(rank_, number_), slot_bytes);
  }
  for (auto& [address, chunk] : slot().chunks) {
    chunk.used_bytes = 0;
    by_room_.emplace(chunk.mapping.size(), &chunk);
  }
}

SnapshotMemory::Chunk& SnapshotMemory::add_chunk(std::uint64_t bytes) {
  if (allocated_bytes(memory_) + bytes > most_bytes_) {
    throw failed(fmt::format("two of them need more than {} (checkpoint.snapshot_share)",
                             rough_size(most_bytes_)));
  }
  // Past a cgroup's limit, fallocate wakes the OOM killer instead of failing.
  if (const os::MemoryRoom room = os::available_memory(); room.bytes < most_bytes_ / 4 + bytes) {
    throw failed(fmt::format("{} leaves only {}", room.limited_by, rough_size(room.bytes)));
  }
  const std::uint64_t offset = slot().bytes;
  const std::uint64_t start = start_of(rank_, number_) + offset;
  if (TEMP_FAILURE_RETRY(::fallocate(memory_.get(), 0, static_cast<off_t>(start),
                                     static_cast<off_t>(bytes))) != 0) {
    throw os::system_failure("allocate shared memory", errno);
  }
  os::Mapping mapping(memory_, start, bytes, os::Access::read_write, "a snapshot");
  mapping.populate(bytes);
  slot().bytes += bytes;
  const char* address = mapping.bytes().data();
  std::shared_ptr<void> pinning = pin_ ? pin_(mapping.data(), bytes) : nullptr;
  return slot()
      .chunks.emplace(address, Chunk{offset, std::move(mapping), std::move(pinning)})
      .first->second;
}

char* SnapshotMemory::allocate(std::uint64_t bytes) {
  constexpr std::uint64_t cache_line = 64;
  bytes = os::round_up(bytes + 1, cache_line);
  auto fitting = by_room_.lower_bound(bytes);
  if (fitting == by_room_.end() && !is_full()) {
    try {
      Chunk& added = add_chunk(os::round_up(std::max(bytes, least_chunk_bytes), os::page_size()));
      fitting = by_room_.emplace(added.mapping.size(), &added);
    } catch (const Failure& failure) {
      shortage_ = failure.what();
    }
  }
  if (fitting == by_room_.end()) {
    return nullptr;
  }
  Chunk& chunk = *by_room_.extract(fitting).mapped();
  chunk.used_bytes += bytes;
  by_room_.emplace(chunk.mapping.size() - chunk.used_bytes, &chunk);
  return reinterpret_cast<char*>(chunk.mapping.data()) + chunk.used_bytes - bytes;
}

std::string SnapshotMemory::seal(const Snapshot& snapshot) {
  if (!is_full()) {
    write_index(snapshot);
  }
  return shortage_;
}

void SnapshotMemory::write_index(const Snapshot& snapshot) {
  const auto place_of = [this](std::string_view bytes) {
    const auto& [address, chunk] = *std::prev(slot().chunks.upper_bound(bytes.data()));
    return os::Extent{chunk.offset + static_cast<std::uint64_t>(bytes.data() - address),
                      bytes.size()};
  };
  Index index{snapshot.step, snapshot.manifest, {}};
  for (const auto& [stem, file] : snapshot.files) {
    IndexedFile& indexed = index.files.emplace_back(IndexedFile{stem, {}});
    for (const Tensor& tensor : file.tensors()) {
      indexed.tensors.push_back({tensor.name, tensor.dtype, tensor.shape, place_of(tensor.bytes)});
    }
  }
  const std::string packed = pack(index);
  if (char* copy = allocate(packed.size())) {
    std::ranges::copy(packed, copy);
    const Header header{number_, slot().bytes, place_of({copy, packed.size()})};
    if (::pwrite(memory_.get(), &header, sizeof(header),
                 static_cast<off_t>(start_of(rank_, number_))) < 0) {
      shortage_ = os::system_failure("write to shared memory", errno).what();
    }
  }
}

Opened open_snapshot(const os::Fd& memory, SnapshotNumber number) {
  Opened whole = open_part(memory, number, 0).value();
  for (unsigned rank = 1; std::optional<Opened> part = open_part(memory, number, rank); ++rank) {
    whole.files.merge(part->files);
    whole.mappings.push_back(std::move(part->mappings.front()));
  }
  return whole;
}

std::map<unsigned, Value> stage_snapshot(const os::Fd& memory, SnapshotNumber number,
                                         unsigned ranks, const Store& store,
                                         const std::string& transaction) {
  std::map<unsigned, Value> manifests;
  for (unsigned rank = 0; rank < ranks; ++rank) {
    if (const std::optional<Opened> part = open_part(memory, number, rank)) {
      Snapshot snapshot{part->step, transaction, part->manifest, {}, {}};
      for (const auto& [stem, tensors] : part->files) {
        snapshot.files.emplace(stem, TensorFile(tensors));
      }
      store.stage(snapshot, [] {});
      manifests[rank] = std::move(snapshot.manifest);
    }
  }
  return manifests;
}

std::uint64_t allocated_bytes(const os::Fd& memory) {
  struct stat status {};
  ::fstat(memory.get(), &status);
  return static_cast<std::uint64_t>(status.st_blocks) * S_BLKSIZE;
}

void free_snapshots(const os::Fd& memory) { free_range(memory, 0, os::shared_memory_size(memory)); }

}  // namespace stoker::checkpoint
