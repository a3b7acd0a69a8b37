#include "data/ring/slot.hpp"

namespace stoker::data {
namespace {

constexpr std::string_view slot_purpose = "a batch in the ring";

}  // namespace

std::uint64_t place_dense_fields(const plugin::SetInfo& set, std::uint64_t rows,
                                 std::span<ColumnPlace> places, std::uint64_t state_bytes) {
  constexpr std::uint64_t beyond_any_memory = std::uint64_t{1} << 54U;  // prevents overflow
  std::uint64_t end = end_of_indices(rows) + state_bytes;
  for (std::size_t number = 0; number < set.fields.size(); ++number) {
    const plugin::FieldInfo& field = set.fields[number];
    const std::uint64_t bytes = rows * field.sample_bytes();
    places[number] = {os::round_up(end, column_alignment), bytes / field.element_bytes()};
    end = std::min(places[number].values + bytes, beyond_any_memory);
  }
  return end;
}

Slot::Slot(os::Fd memory, std::uint64_t bytes) : memory_(std::move(memory)) { reserve(bytes); }

void Slot::reserve(std::uint64_t bytes) {
  if (!follow(bytes)) {
    // Grow by at least half, so that batches of varying size soon stop growing the slot.
    const std::uint64_t wanted =
        std::max<std::uint64_t>(bytes, mapping_->size() + mapping_->size() / 2);
    os::grow_shared_memory(memory_, os::round_up(wanted, os::page_size()), slot_purpose);
    follow(bytes);
  }
}

void Slot::clear_answer(const plugin::SetInfo& set) {
  SlotHeader& head = header();
  head.layout = head.packed = head.state = {};
  head.missing_rows = head.note = 0;
  head.used_bytes = place_dense_fields(set, head.rows, head.columns, head.given_state_bytes);
  const std::uint64_t used_bytes = head.used_bytes;
  reserve(used_bytes);
  mapping_->populate(used_bytes);
}

Extent Slot::extend(std::uint64_t bytes) {
  const Extent added{os::round_up(header().used_bytes, column_alignment), bytes};
  reserve(added.offset + bytes);
  mapping_->populate(added.offset + bytes);
  header().used_bytes = added.offset + bytes;
  return added;
}

Extent Slot::append(std::string_view bytes) {
  const Extent added = extend(bytes.size());
  std::copy(bytes.begin(), bytes.end(), at<char>(added.offset));
  return added;
}

std::shared_ptr<void> Slot::detach() {
  const std::uint64_t used_bytes = std::min(header().used_bytes, capacity());
  const auto old = std::exchange(
      mapping_,
      std::make_shared<os::Mapping>(memory_, 0, capacity(), os::Access::read_write, slot_purpose));
  old->make_private(used_bytes);
  return old;
}

bool Slot::follow(std::uint64_t bytes) {
  if (bytes > mapping_->size()) {
    mapping_ = std::make_shared<os::Mapping>(memory_, 0, os::shared_memory_size(memory_),
                                             os::Access::read_write, slot_purpose);
  }
  return bytes <= mapping_->size();
}

}  // namespace stoker::data
