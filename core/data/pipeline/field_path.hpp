#pragma once

#include <deque>
#include <vector>

#include "host/plugin/transform.hpp"

namespace stoker::data {

// Carries one field from its dataset, through its transforms, into a batch.
class FieldPath {
 public:
  // With `stays_ragged`, samples needn't have the field's usual shape.
  FieldPath(const plugin::FieldInfo& given, std::size_t number, const config::SetSettings& settings,
            plugin::Services& services, bool stays_ragged);
  FieldPath(const FieldPath&) = delete;
  FieldPath& operator=(const FieldPath&) = delete;

  const plugin::FieldInfo& output() const {
    return transforms_.empty() ? input_ : transforms_.back().output();
  }
  const std::deque<plugin::Transform>& transforms() const { return transforms_; }
  // Says whether the dataset can write the field straight into the batch.
  bool is_direct() const { return transforms_.empty() && !is_settled_; }

  // For each sample, begin() gives the memory of a dense field, and allocate() of any other field.
  void* begin(stoker_sample& out);
  void* allocate(stoker_sample& out, const std::int64_t* shape);
  void narrow_to_needs(const stoker_sample& out, std::int64_t* first, std::int64_t* count);
  void finish(stoker_sample& out);

  // Runs the transforms on a dense field that the dataset has already written to `input`.
  void transform(const void* input, stoker_sample& out);

 private:
  struct Stage : stoker_edit {
    FieldPath* path;
    stoker_sample* out;
    std::size_t number;
    void* result;
  };

  void describe_transforms();
  void* place_in_batch(stoker_sample& out, const std::int64_t* shape) const;
  void* hold(std::size_t stage, const plugin::FieldInfo& field, const std::int64_t* shape);
  void* allocate_result(Stage& stage, const std::int64_t* shape);

  plugin::FieldInfo input_;
  std::size_t number_;
  bool is_given_dense_;
  bool is_settled_ = false;  // a ragged field that must have its usual shape
  std::deque<plugin::Transform> transforms_;

  struct Held {
    std::vector<std::byte> values;
    std::vector<std::int64_t> shape;
  };
  std::vector<Held> held_;  // each transform's input
  bool is_allocated_ = false;
};

}  // namespace stoker::data
