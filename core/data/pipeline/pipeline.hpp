#pragma once

#include <array>
#include <deque>
#include <map>

#include "data/order/selection.hpp"
#include "data/pipeline/class_numbers.hpp"
#include "data/pipeline/field_path.hpp"
#include "host/plugin/dataset.hpp"

namespace stoker::data {

// A set as the model gets it: a dataset, and all that the config does to its samples.
class Pipeline {
 public:
  // `training` is null for the training set itself.
  Pipeline(const config::Settings& settings, std::size_t set, plugin::Services& services,
           const plugin::SetInfo* training);

  // The result lacks the fingerprint and the order. It has the dataset's fields, in order, and then
  // the length fields of the padded fields.
  const plugin::SetInfo& info() const { return info_; }
  plugin::Dataset& dataset() { return dataset_; }
  // Returns the table of a transform that isn't random, or "" if there is none.
  std::string fixed_transform() const;

  // `rows` is a lower bound on the next batch's rows, over all ranks.
  void begin_batch(std::uint64_t rows) { batch_rows_ = rows; }
  // If the dataset makes whole batches, this only tests whether the sample can be read.
  void read(stoker_sample& out) {
    if (is_direct_) {
      dataset_.read(out);
    } else {
      read_along_paths(out);
    }
  }
  void make(stoker_order& order);

 private:
  struct Staged : stoker_sample {
    Pipeline* pipeline;
    stoker_sample* out;
  };

  void check_transforms_fields(const config::SetSettings& settings) const;
  void add_padding(const config::Settings& settings, bool trains);
  void check_budget(std::uint64_t index, std::uint64_t length);
  void read_along_paths(stoker_sample& out);
  void* allocate(stoker_sample& out, std::size_t field, const std::int64_t* shape);

  plugin::Dataset dataset_;
  plugin::SetInfo info_;
  std::deque<FieldPath> paths_;
  std::map<std::size_t, ClassNumbers> class_numbers_;  // by field
  std::uint64_t budget_;
  std::optional<std::size_t> measured_field_;
  std::uint64_t batch_rows_ = 1;
  bool has_warned_of_overrun_ = false;
  bool is_direct_;
  std::vector<std::vector<std::byte>> whole_fields_;  // a batch's fields before the transforms
};

}  // namespace stoker::data
