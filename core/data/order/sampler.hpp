#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "data/order/class_index.hpp"
#include "data/order/schedule.hpp"
#include "host/plugin/dataset.hpp"

namespace stoker::data {

// Says whether a set's sampler gives a pass in parts. Its number of batches is then an estimate, or
// 0 if it isn't known.
bool has_long_passes(const plugin::SetInfo& set);

// Gives a rank the sample orders that depend on the data: a dataset's own sampler, draws by class,
// and batches by length.
class Sampler {
 public:
  // The probe calls this. It adds to `set` what a schedule needs to know about the set's order.
  static void survey(plugin::Dataset& dataset, std::size_t number, plugin::SetInfo& set,
                     const config::Settings& settings, plugin::Services& services);

  // `reach` is how many steps apart two cursors can be.
  Sampler(const config::Settings& settings, const std::vector<plugin::SetInfo>& sets,
          plugin::Services& services, std::uint64_t reach);

  // The result holds the batch at the work's position, and the next batch if the pass has one. It
  // is valid until the next call. The first call for a set opens the set's dataset.
  const plugin::Listing& listing(const Work& work);

  // Returns null without data.class_weights.
  const ClassIndex* classes() const { return classes_ ? &*classes_ : nullptr; }

 private:
  struct Kept {
    plugin::Listing listing;
    std::uint64_t last_step = 0;  // the latest step that used the listing
  };
  struct Source {
    std::optional<plugin::Dataset> dataset;
    std::map<std::uint64_t, Kept> passes;
    std::uint64_t open_pass = 0;  // The dataset can give more parts of this pass only.
  };

  plugin::Listing list(std::size_t set, std::uint64_t pass);
  plugin::Listing checked_listing(std::size_t set, std::uint64_t pass);
  void check_batch_sizes(std::size_t set, const plugin::Listing& listing) const;

  const config::Settings* settings_;
  const std::vector<plugin::SetInfo>* sets_;
  plugin::Services* services_;
  std::uint64_t reach_;
  std::vector<Source> sources_;  // by set
  std::optional<ClassIndex> classes_;
};

}  // namespace stoker::data
