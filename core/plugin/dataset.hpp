#pragma once

#include <optional>
#include <span>

#include "config/settings.hpp"
#include "plugin/instance.hpp"
#include "plugin/shapes.hpp"

namespace stoker::plugin {

// As stoker_listing, without empty batches and without samples beyond the set's limit.
struct Listing {
  std::vector<std::uint64_t> indices;
  std::vector<std::uint64_t> batch_ends;
  std::string checksum;  // of all that the dataset gave
};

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

  // Nothing if it leaves the order to us.
  std::optional<Listing> list(std::uint64_t pass);
  // False if it can't tell without reading them.
  bool write_labels(std::span<std::int64_t> classes);

  const Instance& instance() const { return instance_; }

 private:
  FieldInfo checked_field(const stoker_field& raw) const;

  Instance instance_;
  stoker_dataset_api api_;
  stoker_batcher batcher_;
  SetInfo info_;
  std::uint64_t order_key_;
  std::uint64_t all_samples_ = 0;
  std::uint64_t batch_size_;
  bool drops_last_;
};

}  // namespace stoker::plugin
