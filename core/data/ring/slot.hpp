// One slot of the ring, and how a batch lies in it: header, sample indices, a stream's state, dense
// fields, and then whatever varies in size. A loader never changes the order, which another may
// have to answer.
#pragma once

#include <stoker/plugin.h>

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "foundation/os/memory.hpp"
#include "host/plugin/shapes.hpp"
#include "ipc/sample_id.hpp"

namespace stoker::data {

// Places are byte offsets in the slot.
struct ColumnPlace {
  std::uint64_t values = 0;
  std::uint64_t elements = 0;
  std::uint64_t offsets = 0;  // only if it is ragged or opaque
  std::uint64_t shapes = 0;   // likewise; if it is padded, the one that all rows have
};

using os::Extent;

struct SlotHeader {
  // The order, from the rank.
  std::uint64_t set;
  std::uint64_t pass;
  std::uint64_t rows;
  ipc::SampleId known_good;  // one of this set that has been read, if has_known_good
  bool has_known_good;
  std::uint64_t position;
  std::uint64_t step;
  std::uint64_t epoch;
  std::uint32_t shard;  // these three as in stoker_order
  std::uint32_t shards;
  std::uint64_t given_state_bytes;
  std::uint32_t tries;  // that loaders have begun
  // The answer, from a loader.
  std::uint64_t used_bytes;
  // Packed, from here to used_bytes; 0 if all went well. Either a failure's message, or {"skipped":
  // [{row, reason}]}. The fields hold only the rows that were read.
  std::uint64_t note;
  std::array<ColumnPlace, STOKER_MAX_FIELDS> columns;
  Extent layout;  // This is a packed batch's layout, or else the outline of the columns.
  Extent packed;
  Extent state;                // these two of a stream
  std::uint64_t missing_rows;  // the order's last, since it has ended
};

inline constexpr std::uint64_t column_alignment = 256;

// Set in an order's index, it tells the loader to leave that sample out.
inline constexpr std::uint64_t quarantined_bit = std::uint64_t{1} << 63U;

constexpr std::uint64_t end_of_indices(std::uint64_t rows) {
  return sizeof(SlotHeader) + rows * sizeof(std::uint64_t);
}

// Fills in the dense fields' places, and returns where the last one ends.
std::uint64_t place_dense_fields(const plugin::SetInfo& set, std::uint64_t rows,
                                 std::span<ColumnPlace> places, std::uint64_t state_bytes = 0);

// Each slot is a piece of shared memory of its own, so that it can grow while others are in use.
// One process at a time has a slot; the ring says which.
class Slot {
 public:
  Slot(os::Fd memory, std::uint64_t bytes);

  // Addresses from before are void afterwards.
  void reserve(std::uint64_t bytes);
  // Likewise, after another process has grown it. False if the slot is smaller than it claims.
  bool follow(std::uint64_t bytes);

  // These three may grow it too. The first leaves the order, and room for the set's dense fields.
  void clear_answer(const plugin::SetInfo& set);
  Extent extend(std::uint64_t bytes);
  Extent append(std::string_view bytes);

  // Leaves its present addresses, with what is there, to the result, and moves to new ones.
  std::shared_ptr<void> detach();

  // Whoever has pinned it keeps it mapped until it is unpinned.
  const std::shared_ptr<os::Mapping>& mapping() const { return mapping_; }
  std::uint64_t capacity() const { return mapping_->size(); }
  SlotHeader& header() const { return *at<SlotHeader>(0); }
  std::span<std::uint64_t> indices() const {
    return {at<std::uint64_t>(sizeof(SlotHeader)), header().rows};
  }

  template <class T>
  T* at(std::uint64_t offset) const {
    return reinterpret_cast<T*>(mapping_->data() + offset);
  }

 private:
  os::Fd memory_;
  std::shared_ptr<os::Mapping> mapping_ = std::make_shared<os::Mapping>();
};

}  // namespace stoker::data
