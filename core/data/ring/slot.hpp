// A slot of the ring holds a header, the sample indices, a stream's state, the dense fields, and
// then everything that varies in size. A loader never changes the rank's order in the slot, since
// another loader may have to answer that order.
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

// `values`, `offsets` and `shapes` are byte offsets in the slot.
struct ColumnPlace {
  std::uint64_t values = 0;
  std::uint64_t elements = 0;
  std::uint64_t offsets = 0;  // only for a ragged or opaque field
  std::uint64_t shapes = 0;   // each row's shape; for a padded field, the common shape
};

using os::Extent;

struct SlotHeader {
  // The rank writes these members, which are the order.
  std::uint64_t set;
  std::uint64_t pass;
  std::uint64_t rows;
  ipc::SampleId known_good;  // a sample of this set that has been read, if has_known_good
  bool has_known_good;
  std::uint64_t position;
  std::uint64_t step;
  std::uint64_t epoch;
  std::uint32_t shard;  // shard, shards and the state are as in stoker_order
  std::uint32_t shards;
  std::uint64_t given_state_bytes;
  std::uint32_t tries;  // how often loaders have begun this batch
  // A loader writes the remaining members, which are the answer.
  std::uint64_t used_bytes;
  // A packed Value lies from this offset to used_bytes, or this is 0 if all went well. The Value is
  // {"failure": ...} or {"skipped": [{row, reason}]}. The fields hold only the rows that were read.
  std::uint64_t note;
  std::array<ColumnPlace, STOKER_MAX_FIELDS> columns;
  Extent layout;  // a packed batch's layout, or else the outline of the columns
  Extent packed;
  Extent state;                // a stream's state after this batch
  std::uint64_t missing_rows;  // rows at the order's end that an ended stream didn't give
};

inline constexpr std::uint64_t column_alignment = 256;

// This bit in an order's index tells the loader to leave that sample out.
inline constexpr std::uint64_t quarantined_bit = std::uint64_t{1} << 63U;

constexpr std::uint64_t end_of_indices(std::uint64_t rows) {
  return sizeof(SlotHeader) + rows * sizeof(std::uint64_t);
}

// Fills in the dense fields' places, and returns where the last field ends.
std::uint64_t place_dense_fields(const plugin::SetInfo& set, std::uint64_t rows,
                                 std::span<ColumnPlace> places, std::uint64_t state_bytes = 0);

// Each slot has its own shared memory, so that it can grow while other slots are in use. One
// process at a time owns a slot, and the ring says which.
class Slot {
 public:
  Slot(os::Fd memory, std::uint64_t bytes);

  // Growing the slot invalidates all pointers into it.
  void reserve(std::uint64_t bytes);
  // Remaps a slot that another process has grown. Returns false if it is smaller than `bytes`.
  bool follow(std::uint64_t bytes);

  // These three may grow the slot. clear_answer() keeps the order, and reserves the dense fields.
  void clear_answer(const plugin::SetInfo& set);
  Extent extend(std::uint64_t bytes);
  Extent append(std::string_view bytes);

  // Maps the slot at new addresses. The result owns the old addresses, which keep their contents.
  std::shared_ptr<void> detach();

  // Code that pins the memory holds this pointer, so that the mapping lasts until it is unpinned.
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
