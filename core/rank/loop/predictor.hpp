#pragma once

#include <optional>

#include "data/order/plan.hpp"
#include "host/plugin/dataset.hpp"
#include "rank/device/device.hpp"
#include "storage/outputs/spool.hpp"

namespace stoker::loop {

// Takes a model's outputs for `stoker predict`, and adds the names of samples and classes.
class Predictor : public stoker_outputs {
 public:
  // `device` may be null.
  Predictor(const data::Plan& plan, plugin::Services& services, device::Device* device);

  void begin_batch(const stoker_batch& batch);
  void end_batch();

 private:
  void admit(const std::string& name, std::int64_t rows) const;
  void keep(const std::string& name, const DLTensor& tensor);
  void name_classes(std::string_view numbers);

  device::Device* device_;
  outputs::SpoolWriter spool_;
  std::optional<plugin::Dataset> dataset_;
  std::vector<std::string> class_names_;
  std::span<const std::uint64_t> indices_;
  std::vector<std::string> predicted_names_;
};

}  // namespace stoker::loop
