#pragma once

#include "config/settings.hpp"
#include "plugin/instance.hpp"
#include "plugin/shapes.hpp"

namespace stoker::plugin {

// A dataset plugin, opened, with what it says of itself checked.
class Dataset {
 public:
  Dataset(const config::SetSettings& settings, Services& services);

  // Without the fingerprint, which may be costly.
  const SetInfo& info() const { return info_; }
  std::string fingerprint();

  void read(stoker_sample& sample) { instance_.call(api_.read, instance_.object(), &sample); }

  bool makes_batches() const { return batcher_.make != nullptr; }
  void make(stoker_order& order) { instance_.call(batcher_.make, instance_.object(), &order); }

  const Instance& instance() const { return instance_; }

 private:
  FieldInfo checked_field(const stoker_field& raw) const;

  Instance instance_;
  stoker_dataset_api api_;
  stoker_batcher batcher_;
  SetInfo info_;
};

}  // namespace stoker::plugin
