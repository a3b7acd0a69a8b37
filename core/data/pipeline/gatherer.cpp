#include "data/pipeline/gatherer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stoker/cpp/elements.hpp>

#include "foundation/base/checksum.hpp"
#include "foundation/base/failure.hpp"

namespace stoker::data {
namespace {

// Copies a sample of `shape` into an array of the shape `wider`, at index 0 of each axis.
void copy_into_corner(const std::byte* from, ShapeView shape, std::byte* to, ShapeView wider,
                      std::size_t element_bytes) {
  if (std::ranges::equal(shape.subspan(1), wider.subspan(1))) {
    std::copy_n(from, element_count(shape) * element_bytes, to);
    return;
  }
  for (std::size_t at = 0; at < static_cast<std::size_t>(shape.front()); ++at) {
    copy_into_corner(from + at * element_count(shape.subspan(1)) * element_bytes, shape.subspan(1),
                     to + at * element_count(wider.subspan(1)) * element_bytes, wider.subspan(1),
                     element_bytes);
  }
}

void fill_with(std::span<std::byte> values, const std::vector<std::byte>& element) {
  std::copy_n(element.begin(), std::min(element.size(), values.size()), values.begin());
  for (std::size_t filled = element.size(); filled < values.size(); filled *= 2) {
    std::copy_n(values.begin(), std::min(filled, values.size() - filled), &values[filled]);
  }
}

}  // namespace

void Gatherer::begin_batch(const plugin::SetInfo& set) {
  set_ = &set;
  count_ = 0;
  for (std::size_t number = 0; number < set.fields.size(); ++number) {
    if (set.fields[number].layout != STOKER_DENSE) {
      gathered_.resize(std::max(gathered_.size(), count_ + 1));
      Gathered& gathered = gathered_[count_++];
      gathered.number = number;
      gathered.field = &set.fields[number];
      gathered.offsets.assign(1, 0);
      gathered.shapes.clear();
      gathered.is_allocated = false;
    }
  }
}

void* Gatherer::allocate(std::size_t field, const std::int64_t* shape) {
  const std::span in_use(gathered_.data(), count_);
  const auto gathered = std::ranges::find(in_use, field, &Gathered::number);
  if (gathered == in_use.end() || gathered->is_allocated) {
    throw failed(fmt::format(
        "field {} can't be allocated: only a ragged or opaque field can, once in a sample", field));
  }
  gathered->pending_bytes = gathered->field->checked_bytes(shape);
  gathered->values.resize(std::max<std::size_t>(gathered->values.size(),
                                                gathered->kept_bytes() + gathered->pending_bytes));
  gathered->shapes.insert(gathered->shapes.end(), shape, shape + gathered->field->shape.size());
  gathered->is_allocated = true;
  return gathered->values.data() + gathered->kept_bytes();
}

void Gatherer::keep_sample() {
  for (Gathered& gathered : std::span(gathered_).first(count_)) {
    if (!gathered.is_allocated) {
      allocate(gathered.number, gathered.field->empty_shape().data());
    }
    gathered.offsets.push_back(
        gathered.offsets.back() +
        static_cast<std::int64_t>(gathered.pending_bytes / gathered.field->element_bytes()));
    gathered.is_allocated = false;
  }
}

void Gatherer::drop_sample() {
  for (Gathered& gathered : std::span(gathered_).first(count_)) {
    if (std::exchange(gathered.is_allocated, false)) {
      gathered.shapes.resize(gathered.shapes.size() - gathered.field->shape.size());
    }
  }
}

void Gatherer::append_padded(const Gathered& gathered, Slot& slot) const {
  const plugin::FieldInfo& field = *gathered.field;
  const std::size_t axes = field.shape.size();
  const std::size_t rows = gathered.offsets.size() - 1;
  const auto lengths_field = static_cast<std::size_t>(
      plugin::find_field(set_->fields, field.name + "_length") - set_->fields.data());
  auto* length = slot.at<std::int64_t>(slot.header().columns[lengths_field].values);
  Shape widest = field.empty_shape();
  for (std::size_t at = 0; at < gathered.shapes.size(); ++at) {
    if (field.shape[at % axes] == STOKER_VARYING) {
      *length++ = gathered.shapes[at];
      widest[at % axes] = std::max(widest[at % axes], gathered.shapes[at]);
    }
  }
  const std::uint64_t row_bytes = field.checked_bytes(widest.data());
  const ColumnPlace place{slot.extend(rows * row_bytes).offset, rows * element_count(widest), 0,
                          slot.append(bytes_of(std::span(widest))).offset};
  slot.header().columns[gathered.number] = place;
  fill_with({slot.at<std::byte>(place.values), rows * row_bytes},
            element_of(field.padding, field.dtype));
  for (std::size_t row = 0; row < rows; ++row) {
    copy_into_corner(gathered.values.data() +
                         static_cast<std::uint64_t>(gathered.offsets[row]) * field.element_bytes(),
                     {&gathered.shapes[row * axes], axes},
                     slot.at<std::byte>(place.values + row * row_bytes), widest,
                     field.element_bytes());
  }
}

void Gatherer::append_to(Slot& slot) const {
  const auto append = [&](auto values) { return slot.append(bytes_of(values)).offset; };
  for (const Gathered& gathered : std::span(gathered_).first(count_)) {
    if (gathered.field->layout == STOKER_PADDED) {
      append_padded(gathered, slot);
      continue;
    }
    const ColumnPlace place{append(std::span(gathered.values).first(gathered.kept_bytes())),
                            static_cast<std::uint64_t>(gathered.offsets.back()),
                            append(std::span(gathered.offsets)),
                            append(std::span(gathered.shapes))};
    slot.header().columns[gathered.number] = place;
  }
}

}  // namespace stoker::data
