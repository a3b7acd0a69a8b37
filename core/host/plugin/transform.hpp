#pragma once

#include "config/settings.hpp"
#include "host/plugin/instance.hpp"
#include "host/plugin/shapes.hpp"

namespace stoker::plugin {

// A transform plugin, opened for one field.
class Transform {
 public:
  Transform(const config::TransformSettings& settings, Services& services);

  // Each call replaces the result of the previous call.
  const FieldInfo& describe(const FieldInfo& input);
  const FieldInfo& output() const { return output_; }

  // `sample_key` is the sample's random key, from which the transform's key is derived.
  void apply(stoker_edit& edit, std::uint64_t sample_key);
  void narrow_to_needs(const std::int64_t* shape, std::uint64_t sample_key, std::int64_t* first,
                       std::int64_t* count);

  bool is_random() const {
    return api_.is_random != nullptr && api_.is_random(instance_.object()) != 0;
  }
  const Instance& instance() const { return instance_; }

 private:
  Instance instance_;
  stoker_transform_api api_;
  std::uint64_t label_;  // labels the transform's random stream
  FieldInfo output_;
};

}  // namespace stoker::plugin
