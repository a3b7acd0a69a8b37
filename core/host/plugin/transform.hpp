#pragma once

#include "config/settings.hpp"
#include "host/plugin/instance.hpp"
#include "host/plugin/shapes.hpp"

namespace stoker::plugin {

// A transform plugin, opened for one field.
class Transform {
 public:
  Transform(const config::TransformSettings& settings, Services& services);

  // The latest call holds.
  const FieldInfo& describe(const FieldInfo& input);
  const FieldInfo& output() const { return output_; }

  // Both take the sample's own key.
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
  std::uint64_t label_;  // of its random stream
  FieldInfo output_;
};

}  // namespace stoker::plugin
