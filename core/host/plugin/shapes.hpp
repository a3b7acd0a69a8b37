// What the probe found out about the data, and the same as the ABI shows it to plugins.
#pragma once

#include <stoker/plugin.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "config/settings.hpp"
#include "foundation/base/value.hpp"

namespace stoker::plugin {

struct FieldInfo {
  std::string name;
  stoker_layout layout = STOKER_DENSE;
  DLDataType dtype{};
  std::vector<std::int64_t> shape;
  std::int64_t classes = 0;
  std::string source;
  std::vector<std::string> names{};
  double rate = 0;
  // Only a pipeline needs these two, so they aren't stored.
  std::vector<std::int64_t> usual_shape{};
  double padding = 0;

  std::uint64_t element_bytes() const { return dtype.bits / 8U; }
  // 0 unless it is dense.
  std::uint64_t sample_bytes() const;
  std::size_t varying_axes() const;
  // Of a sample that has nothing of it.
  std::vector<std::int64_t> empty_shape() const;
  // These take a sample's extents. Unless they fit the field, one gives nothing, and one throws.
  std::optional<std::uint64_t> bytes_for(const std::int64_t* extents) const;
  std::uint64_t checked_bytes(const std::int64_t* extents) const;
  // The product of the varying ones.
  std::uint64_t length_of(const std::int64_t* extents) const;

  // "x: uint8 [28, 28]", "y: int64 [] (10 classes)"
  std::string text() const;
};

// Null if there is none.
const FieldInfo* find_field(const std::vector<FieldInfo>& fields, std::string_view name);

// How a set's batches are made. Dataset decides it, and everything else reads SetInfo::form.
enum class BatchForm : std::uint8_t {
  rows,   // The dataset reads one sample at a time, and the host joins the samples.
  dense,  // The dataset writes all rows of its fields at once, so no field's shape can vary.
  packed  // The dataset has no fields, and writes a batch that only the model understands.
};

struct SetInfo {
  std::string name;
  std::uint64_t samples = 0;  // after splits, `subset` and `limit`
  std::uint64_t batch_size = 0;
  std::vector<FieldInfo> fields;  // none if its batches are packed
  std::string fingerprint;
  bool is_stream = false;  // so `samples` is only a bound
  bool shards_itself = false;
  // If it lists its own passes: the batches in each of the first few, and a checksum of the first.
  std::vector<std::uint64_t> listed_batches{};
  std::string order{};  // with class weights, that of the labels

  // As its dataset gives them; if that packs its batches, at most its labels.
  std::uint64_t all_samples = 0;
  std::vector<FieldInfo> given_fields{};

  std::string measured_field{};    // whose elements a budget counts
  std::uint64_t split_offset = 0;  // the samples that other sets take from its source before it
  std::uint64_t overlap = 0;       // as stoker_dataset_info.overlap
  BatchForm form = BatchForm::rows;

  bool is_listed() const { return !listed_batches.empty(); }

  // "60000 samples of x: uint8 [28, 28], y: uint8 []"
  std::string text() const;
  // Those facts and the offset, as a checkpoint keeps them.
  Value contents() const;
  // The files that it comes from.
  std::vector<std::string> sources() const;

  Value to_value() const;
  static SetInfo from_value(const Value& value);
};

std::vector<SetInfo> sets_from(const Value& list);

// From a word of runtime.device.
DLDeviceType device_type_of(const std::string& kind);

// Each is 0 if it isn't known.
struct RunLength {
  std::uint64_t steps = 0;
  std::uint64_t steps_per_epoch = 0;
  std::uint64_t epochs = 0;
};

// Valid while its field is.
class FieldView {
 public:
  explicit FieldView(const FieldInfo& field);
  FieldView(const FieldView&) = delete;
  FieldView& operator=(const FieldView&) = delete;
  ~FieldView() = default;

  const stoker_field* raw() const { return &raw_; }

 private:
  std::vector<const char*> names_;
  stoker_field raw_;
};

class SetView {
 public:
  explicit SetView(SetInfo set);
  SetView(const SetView&) = delete;
  SetView& operator=(const SetView&) = delete;
  ~SetView() = default;

  const stoker_set* raw() const { return &raw_; }

 private:
  SetInfo info_;
  std::deque<FieldView> fields_;
  std::vector<const stoker_field*> pointers_;
  stoker_set raw_{};
};

class RunView {
 public:
  RunView(std::vector<SetInfo> sets, RunLength length, DLDevice device,
          const config::Settings& settings);
  RunView(const RunView&) = delete;
  RunView& operator=(const RunView&) = delete;
  ~RunView() = default;

  const stoker_run* raw() const { return &run_; }
  const stoker_set* set(std::size_t number) const { return set_pointers_.at(number); }

 private:
  std::deque<SetView> sets_;
  std::vector<const stoker_set*> set_pointers_;
  stoker_run run_{};
};

}  // namespace stoker::plugin
