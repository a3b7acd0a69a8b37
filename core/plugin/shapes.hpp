// What the probe found out about the data, and the same as the ABI shows it to plugins.
#pragma once

#include <stoker/plugin.h>

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "base/value.hpp"
#include "config/settings.hpp"

namespace stoker::plugin {

struct FieldInfo {
  std::string name;
  stoker_layout layout = STOKER_DENSE;
  DLDataType dtype{};
  std::vector<std::int64_t> shape;
  std::int64_t classes = 0;
  std::string source;

  std::uint64_t element_bytes() const { return dtype.bits / 8U; }
  // 0 unless it is dense.
  std::uint64_t sample_bytes() const;
  // "x: uint8 [28, 28]", "y: int64 [] (10 classes)"
  std::string text() const;
};

struct SetInfo {
  std::string name;
  std::uint64_t samples = 0;  // after `limit`
  std::uint64_t batch_size = 0;
  std::vector<FieldInfo> fields;  // none if its batches are packed
  std::string fingerprint;
  bool is_stream = false;  // so `samples` is only a bound
  bool shards_itself = false;
  // If it lists its own passes: the batches in each of the first few, and a checksum of the first.
  std::vector<std::uint64_t> listed_batches{};
  std::string order{};  // with class weights, that of the labels

  bool is_listed() const { return !listed_batches.empty(); }

  // "60000 samples of x: uint8 [28, 28], y: uint8 []"
  std::string text() const;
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
  std::vector<SetInfo> infos_;
  std::deque<stoker_field> fields_;
  std::deque<std::vector<const stoker_field*>> field_pointers_;
  std::deque<stoker_set> sets_;
  std::vector<const stoker_set*> set_pointers_;
  stoker_run run_{};
};

}  // namespace stoker::plugin
