#include "data/ring/batch_view.hpp"

#include <algorithm>

#include "foundation/base/packing.hpp"

namespace stoker::data {
namespace {

void expect_intact(bool intact) {
  if (!intact) {
    throw failed(
        "a batch in the ring is damaged; a dataset plugin is probably writing outside its fields");
  }
}

template <class T>
T* checked_array(const Slot& slot, std::uint64_t offset, std::uint64_t count,
                 std::uint64_t element_bytes) {
  expect_intact(offset % column_alignment == 0 && offset <= slot.capacity() &&
                count <= (slot.capacity() - offset) / element_bytes);
  return slot.at<T>(offset);
}

}  // namespace

BatchView::BatchView() : columns_(STOKER_MAX_FIELDS) {
  for (const Column& column : columns_) {
    pointers_.push_back(&column.column);
  }
}

void BatchView::find_rows(const Slot& slot, const Work& work) {
  const SlotHeader& header = slot.header();
  std::optional<Value> note = Value();
  if (header.note != 0) {
    expect_intact(header.note <= header.used_bytes);
    note = unpack<Value>({slot.at<char>(header.note), slot.at<char>(header.used_bytes)});
    expect_intact(note.has_value());
  }
  if (note->has("failure")) {
    throw Failure(unpack<Failure>((*note)["failure"].text()).value());
  }
  indices_.clear();
  positions_.clear();
  skipped_.clear();
  const std::span<const std::uint64_t> ordered = slot.indices();
  const std::vector<Value>& skipped = (*note)["skipped"].items();
  expect_intact(header.missing_rows <= ordered.size());
  for (std::uint64_t row = 0; row < ordered.size() - header.missing_rows; ++row) {
    if (skipped_.size() < skipped.size() && skipped[skipped_.size()]["row"].count() == row) {
      skipped_.push_back({ordered[row], skipped[skipped_.size()]["reason"].text()});
    } else if ((ordered[row] & quarantined_bit) == 0) {
      indices_.push_back(ordered[row]);
      positions_.push_back(work.position + row);
    }
  }
}

// Adjacent pieces are merged, since starting a copy costs as much as copying many kilobytes.
void BatchView::add_piece(std::uint64_t offset, std::uint64_t bytes) {
  if (!pieces_.empty() &&
      offset == os::round_up(pieces_.back().offset + pieces_.back().bytes, column_alignment)) {
    pieces_.back().bytes = offset + bytes - pieces_.back().offset;
  } else if (bytes > 0) {
    pieces_.push_back({offset, bytes});
  }
}

void BatchView::find_packed(const Slot& slot) {
  const SlotHeader header = slot.header();
  void* data = checked_array<void>(slot, header.packed.offset, header.packed.bytes, 1);
  packed_ = {sizeof(stoker_packed),
             data,
             data,
             header.packed.bytes,
             checked_array<void>(slot, header.layout.offset, header.layout.bytes, 1),
             header.layout.bytes};
  packed_offset_ = header.packed.offset;
  bytes_ = packed_.bytes;
  add_piece(packed_offset_, packed_.bytes);
}

void BatchView::move_to(DLDevice device, std::byte* buffer) {
  packed_.data = buffer + packed_offset_;
  for (Column& each : std::span(columns_).first(column_count_)) {
    if (each.column.layout != STOKER_OPAQUE) {
      each.tensor.device = device;
      each.tensor.data = buffer + each.offset;
    }
  }
}

void BatchView::point_at(Slot& slot, const Work& work, const plugin::SetInfo& set) {
  expect_intact(slot.follow(slot.header().used_bytes));
  const SlotHeader& header = slot.header();
  expect_intact(header.rows == work.rows && header.set == work.set &&
                header.used_bytes >= end_of_indices(work.rows));
  find_rows(slot, work);

  const std::uint64_t rows = indices_.size();
  column_count_ = set.fields.size();
  bytes_ = 0;
  pieces_.clear();
  state_.assign(checked_array<char>(slot, header.state.offset, header.state.bytes, 1),
                header.state.bytes);
  outline_ = {};
  if (set.form == plugin::BatchForm::packed) {
    find_packed(slot);
  } else {
    const Extent place = header.layout;
    outline_ = {checked_array<char>(slot, place.offset, place.bytes, 1), place.bytes};
  }
  for (std::size_t number = 0; number < column_count_; ++number) {
    const plugin::FieldInfo& field = set.fields[number];
    ColumnPlace place = header.columns[number];
    if (field.layout == STOKER_DENSE) {
      place.elements = rows * field.sample_bytes() / field.element_bytes();
    }
    const auto sample_axes = static_cast<std::int32_t>(field.shape.size());
    auto& [shape, tensor, column, offset] = columns_[number];
    offset = place.values;
    tensor = {checked_array<void>(slot, place.values, place.elements, field.element_bytes()),
              {kDLCPU, 0},
              1,
              field.dtype,
              shape.data(),
              nullptr,
              0};
    column = {sizeof(stoker_column),
              field.name.c_str(),
              field.layout,
              sample_axes,
              &tensor,
              nullptr,
              nullptr,
              tensor.data};
    if (field.layout != STOKER_OPAQUE) {
      add_piece(offset, place.elements * field.element_bytes());
    }
    bytes_ += place.elements * field.element_bytes();
    if (field.layout == STOKER_DENSE) {
      tensor.ndim += sample_axes;
      shape[0] = static_cast<std::int64_t>(rows);
      std::copy(field.shape.begin(), field.shape.end(), shape.begin() + 1);
    } else if (field.layout == STOKER_PADDED) {
      tensor.ndim += sample_axes;
      shape[0] = static_cast<std::int64_t>(rows);
      std::copy_n(
          checked_array<std::int64_t>(slot, place.shapes, field.shape.size(), sizeof(std::int64_t)),
          field.shape.size(), shape.begin() + 1);
      const std::optional<std::uint64_t> row_bytes = field.bytes_for(&shape[1]);
      expect_intact(row_bytes && *row_bytes <= slot.capacity() &&
                    rows * *row_bytes == place.elements * field.element_bytes());
    } else {
      shape[0] = static_cast<std::int64_t>(place.elements);
      column.offsets =
          checked_array<std::int64_t>(slot, place.offsets, rows + 1, sizeof(std::int64_t));
      column.shapes = checked_array<std::int64_t>(slot, place.shapes, rows * field.shape.size(),
                                                  sizeof(std::int64_t));
      expect_intact(column.offsets[0] == 0 && column.offsets[rows] == shape[0] &&
                    std::is_sorted(column.offsets, column.offsets + rows + 1));
    }
  }
}

}  // namespace stoker::data
