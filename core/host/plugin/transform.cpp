#include "host/plugin/transform.hpp"

#include "foundation/base/checksum.hpp"
#include "host/plugin/fields.hpp"

namespace stoker::plugin {

Transform::Transform(const config::TransformSettings& settings, Services& services)
    : instance_(settings.use, services, 1, nullptr),
      api_(instance_.api<stoker_transform_api>()),
      label_(hash_bytes(settings.name)) {
  if (api_.describe == nullptr || api_.apply == nullptr) {
    throw instance_.failure(Failure::Kind::input,
                            "it lacks `describe` or `apply`, which every transform needs");
  }
  instance_.create();
}

const FieldInfo& Transform::describe(const FieldInfo& input) {
  const FieldView view(input);
  const stoker_field* described = nullptr;
  instance_.call(api_.describe, instance_.object(), view.raw(), &described);
  output_ = checked_field(described != nullptr ? *described : stoker_field{}, instance_);
  output_.name = input.name;
  output_.source = input.source;
  return output_;
}

void Transform::apply(stoker_edit& edit, std::uint64_t sample_key) {
  edit.random_key = stoker_random_derive(sample_key, label_);
  instance_.call(api_.apply, instance_.object(), &edit);
}

void Transform::narrow_to_needs(const std::int64_t* shape, std::uint64_t sample_key,
                                std::int64_t* first, std::int64_t* count) {
  instance_.call_optional(api_.needs, shape, stoker_random_derive(sample_key, label_), first,
                          count);
}

}  // namespace stoker::plugin
