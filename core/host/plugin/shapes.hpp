// Describes the data as the probe found it, and presents that to plugins in the ABI's structs.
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
  // Only a pipeline needs usual_shape and padding, so they aren't stored.
  std::vector<std::int64_t> usual_shape{};
  double padding = 0;

  std::uint64_t element_bytes() const { return dtype.bits / 8U; }
  // Returns 0 unless the field is dense.
  std::uint64_t sample_bytes() const;
  std::size_t varying_axes() const;
  // Returns the shape with 0 for each varying axis.
  std::vector<std::int64_t> empty_shape() const;
  // If the extents don't fit the field, bytes_for() returns nothing and checked_bytes() throws.
  std::optional<std::uint64_t> bytes_for(const std::int64_t* extents) const;
  std::uint64_t checked_bytes(const std::int64_t* extents) const;
  // Returns the product of the varying extents.
  std::uint64_t length_of(const std::int64_t* extents) const;

  // Returns text such as "x: uint8 [28, 28]" or "y: int64 [] (10 classes)".
  std::string text() const;
};

// Returns null if there is no such field.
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
  bool is_stream = false;  // if so, `samples` is only an upper bound
  bool shards_itself = false;
  // A set that lists its own passes has the batch counts of the first few passes here.
  std::vector<std::uint64_t> listed_batches{};
  std::string order{};  // a checksum of the first listed pass or, with class weights, of the labels

  // These describe the dataset before splits and transforms. A packed set has at most its labels.
  std::uint64_t all_samples = 0;
  std::vector<FieldInfo> given_fields{};

  std::string measured_field{};    // the field whose elements the budget counts
  std::uint64_t split_offset = 0;  // how many of the source's samples earlier splits take
  std::uint64_t overlap = 0;       // as stoker_dataset_info.overlap
  BatchForm form = BatchForm::rows;

  bool is_listed() const { return !listed_batches.empty(); }

  // Returns text such as "60000 samples of x: uint8 [28, 28], y: uint8 []".
  std::string text() const;
  // Returns the size, the fields and the split offset, as a checkpoint stores them.
  Value contents() const;
  // Returns the files that the fields come from.
  std::vector<std::string> sources() const;

  Value to_value() const;
  static SetInfo from_value(const Value& value);
};

std::vector<SetInfo> sets_from(const Value& list);

// `kind` is a value of runtime.device.
DLDeviceType device_type_of(const std::string& kind);

// Each number is 0 if it isn't known.
struct RunLength {
  std::uint64_t steps = 0;
  std::uint64_t steps_per_epoch = 0;
  std::uint64_t epochs = 0;
};

// The view points into the FieldInfo, which must outlive it.
class FieldView {
 public:
  explicit FieldView(const FieldInfo& field);
  FieldView(const FieldView&) = delete;
  FieldView& operator=(const FieldView&) = delete;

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

  const stoker_run* raw() const { return &run_; }
  const stoker_set* set(std::size_t number) const { return set_pointers_.at(number); }

 private:
  std::deque<SetView> sets_;
  std::vector<const stoker_set*> set_pointers_;
  stoker_run run_{};
};

}  // namespace stoker::plugin
