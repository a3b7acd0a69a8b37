#pragma once

#include <stoker/plugin.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "data/order/schedule.hpp"
#include "data/ring/slot.hpp"
#include "foundation/base/packing.hpp"

namespace stoker::data {

// Presents a filled slot's columns in the ABI's structs. A view is reused from batch to batch.
class BatchView {
 public:
  BatchView();
  BatchView(const BatchView&) = delete;
  BatchView& operator=(const BatchView&) = delete;

  // Throws any failure that the loader left in the slot. Checks the offsets that the loader wrote
  // before it follows them.
  void point_at(Slot& slot, const Work& work, const plugin::SetInfo& set);

  // Returns the parts of the slot that must be copied to a device.
  std::span<const os::Extent> pieces() const { return pieces_; }
  // Points the view at a device's buffer, which holds the pieces at the same offsets as the slot.
  void move_to(DLDevice device, std::byte* buffer);

  // indices() and positions() cover only the rows that were read.
  std::span<const std::uint64_t> indices() const { return indices_; }
  std::span<const std::uint64_t> positions() const { return positions_; }

  struct Skipped {
    std::uint64_t index;
    std::string reason;
    STOKER_MEMBERS(index, reason)
  };
  // Returns the samples that the loader found bad, without those that were already quarantined.
  const std::vector<Skipped>& skipped() const { return skipped_; }

  std::span<const stoker_column* const> columns() const {
    return {pointers_.data(), column_count_};
  }
  // Returns null unless the batch is packed and has rows.
  const stoker_packed* packed() const {
    return column_count_ == 0 && !indices_.empty() ? &packed_ : nullptr;
  }
  std::string_view outline() const { return outline_; }
  // Returns a stream's state after this batch, which may be empty.
  std::string_view state() const { return state_; }
  // Returns the size of the fields' values.
  std::uint64_t bytes() const { return bytes_; }

 private:
  struct Column {
    std::array<std::int64_t, STOKER_MAX_AXES + 1> shape{};
    DLTensor tensor{};
    stoker_column column{};
    std::uint64_t offset = 0;
  };

  void find_packed(const Slot& slot);
  void find_rows(const Slot& slot, const Work& work);
  void add_piece(std::uint64_t offset, std::uint64_t bytes);

  std::vector<Column> columns_;
  std::vector<const stoker_column*> pointers_;
  std::size_t column_count_ = 0;
  std::vector<std::uint64_t> indices_;
  std::vector<std::uint64_t> positions_;
  std::vector<Skipped> skipped_;
  std::vector<os::Extent> pieces_;
  std::uint64_t bytes_ = 0;
  stoker_packed packed_{};
  std::uint64_t packed_offset_ = 0;
  std::string_view outline_;
  std::string state_;
};

}  // namespace stoker::data
