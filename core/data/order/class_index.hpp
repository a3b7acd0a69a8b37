#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "host/plugin/dataset.hpp"

namespace stoker::data {

// The training samples by class, from which data.class_weights draws. It lies in the cache.
class ClassIndex {
 public:
  // In the probe. Returns a checksum of the labels.
  static std::string build(plugin::Dataset& dataset, const config::Settings& settings,
                           plugin::Services& services);

  ClassIndex(const config::Settings& settings, plugin::Services& services);

  // Stored runs depend on its exact output.
  std::uint64_t draw(std::uint64_t key) const;

 private:
  std::span<const std::uint64_t>
      starts_;  // of each class among the members, and the last one's end
  std::span<const std::uint64_t> members_;
  std::vector<double> summed_weights_;
};

}  // namespace stoker::data
