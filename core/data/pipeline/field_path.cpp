#include "data/pipeline/field_path.hpp"

#include <fmt/core.h>

#include <stoker/cpp/tensor.hpp>

namespace stoker::data {

FieldPath::FieldPath(const plugin::FieldInfo& given, std::size_t number,
                     const config::SetSettings& settings, plugin::Services& services,
                     bool stays_ragged)
    : input_(given), number_(number), is_given_dense_(given.layout == STOKER_DENSE) {
  for (const config::TransformSettings& transform : settings.transforms) {
    if (std::ranges::count(transform.fields, given.name) > 0) {
      transforms_.emplace_back(transform, services);
    }
  }
  describe_transforms();
  if (output().layout == STOKER_RAGGED && !given.usual_shape.empty() && !stays_ragged) {
    is_settled_ = true;
    input_.layout = STOKER_DENSE;
    input_.shape = given.usual_shape;
    describe_transforms();
  }
  held_.resize(transforms_.size(), {{}, input_.shape});
}

void FieldPath::describe_transforms() {
  const plugin::FieldInfo* field = &input_;
  for (plugin::Transform& each : transforms_) {
    field = &each.describe(*field);
  }
}

void* FieldPath::place_in_batch(stoker_sample& out, const std::int64_t* shape) const {
  if (out.dense[number_] != nullptr) {
    return out.dense[number_];
  }
  void* data = nullptr;
  if (plugin::ErrorSink error; out.allocate(&out, number_, shape, &data, &error) != STOKER_OK) {
    throw failed(error.text);
  }
  return data;
}

void* FieldPath::hold(std::size_t stage, const plugin::FieldInfo& field,
                      const std::int64_t* shape) {
  Held& held = held_[stage];
  // The buffer never shrinks, since regrowing would zero it. One byte at least gives it an address.
  held.values.resize(std::max<std::size_t>({held.values.size(), field.checked_bytes(shape), 1}));
  held.shape.assign(shape, shape + field.shape.size());
  return held.values.data();
}

void* FieldPath::begin(stoker_sample& out) {
  is_allocated_ = is_given_dense_;
  if (!is_given_dense_) {
    return nullptr;
  }
  return transforms_.empty() ? out.dense[number_] : hold(0, input_, input_.shape.data());
}

void* FieldPath::allocate(stoker_sample& out, const std::int64_t* shape) {
  if (std::exchange(is_allocated_, true)) {
    throw failed(fmt::format(
        "field {} can't be allocated: only a ragged or opaque field can, once in a sample",
        number_));
  }
  if (is_settled_ && !input_.bytes_for(shape)) {
    throw bad_input(fmt::format(
        "its field {0} has the shape {1}, but the samples that were looked at first all have {2}; "
        "bring "
        "them to one size with a transform, as resize or crop, or set data.pad = {{ {0} = 0 }}",
        input_.name, shape_text({shape, input_.shape.size()}), shape_text(input_.shape)));
  }
  return transforms_.empty() ? place_in_batch(out, shape) : hold(0, input_, shape);
}

void FieldPath::narrow_to_needs(const stoker_sample& out, std::int64_t* first,
                                std::int64_t* count) {
  if (transforms_.empty()) {
    return;
  }
  const std::vector<std::int64_t>& shape = held_.front().shape;
  transforms_.front().narrow_to_needs(shape.data(), out.random_key, first, count);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    first[axis] = std::clamp<std::int64_t>(first[axis], 0, shape[axis]);
    count[axis] = std::clamp<std::int64_t>(count[axis], 0, shape[axis] - first[axis]);
  }
}

void FieldPath::finish(stoker_sample& out) {
  if (!is_allocated_) {
    allocate(out, input_.empty_shape().data());
  }
  if (!transforms_.empty()) {
    transform(held_.front().values.data(), out);
  }
}

void* FieldPath::allocate_result(Stage& stage, const std::int64_t* shape) {
  const plugin::FieldInfo& declared = transforms_[stage.number].output();
  if (stage.result != nullptr) {
    throw failed("it has asked for room twice in one sample");
  }
  if (stage.number + 1 < transforms_.size()) {
    return hold(stage.number + 1, declared, shape);
  }
  declared.checked_bytes(shape);
  void* place = place_in_batch(*stage.out, shape);
  return place != nullptr ? place : &stage;  // an empty result may have no address
}

void FieldPath::transform(const void* input, stoker_sample& out) {
  const auto allocate_stage = [](stoker_edit* self, const std::int64_t* shape, void** data,
                                 stoker_error* error) {
    Stage& stage = *static_cast<Stage*>(self);
    return plugin::answering(
        error, [&] { *data = stage.result = stage.path->allocate_result(stage, shape); });
  };
  for (std::size_t number = 0; number < transforms_.size(); ++number) {
    Stage stage{
        {sizeof(stoker_edit), input, held_[number].shape.data(), out.pass, 0, allocate_stage},
        this,
        &out,
        number,
        nullptr};
    transforms_[number].apply(stage, out.random_key);
    if (stage.result == nullptr) {
      throw transforms_[number].instance().failure(Failure::Kind::permanent,
                                                   "it has written no result");
    }
    input = stage.result;
  }
}

}  // namespace stoker::data
