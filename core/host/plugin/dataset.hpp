#pragma once

#include <stoker/internal/long_listing.h>
#include <stoker/internal/outliner.h>

#include <functional>
#include <optional>
#include <span>

#include "config/settings.hpp"
#include "host/plugin/instance.hpp"
#include "host/plugin/shapes.hpp"

namespace stoker::plugin {

// A stoker_listing without empty batches and without samples from outside the set. A long pass
// comes in parts, and its start may have been dropped. Positions count from the pass's start.
struct Listing {
  std::vector<std::uint64_t> indices;
  std::vector<std::uint64_t> batch_ends;
  std::string checksum;  // of the first part, as the dataset gave it

  std::uint64_t pass = 0;
  std::uint64_t first_position = 0;
  std::uint64_t first_batch = 0;
  bool is_complete = true;
  std::uint64_t given = 0;           // indices and batches so far, whether they were kept or not
  std::uint64_t stated_batches = 0;  // from the sampler's own length, for an incomplete listing

  std::uint64_t batches() const { return first_batch + batch_ends.size(); }
  // Drops all but the last `kept` batches.
  void keep_last(std::size_t kept);
};

using IsMember = std::function<bool(std::uint64_t)>;

// An open dataset plugin whose description has been checked.
class Dataset {
 public:
  // `training` is null for the training set itself.
  Dataset(const config::Settings& settings, const config::SetSettings& set, Services& services,
          const SetInfo* training);

  // Describes all samples as the dataset gives them. It lacks the fingerprint, which may be costly.
  const SetInfo& info() const { return info_; }
  std::string fingerprint();

  void read(stoker_sample& sample) { instance_.call(api_.read, instance_.object(), &sample); }

  void make(stoker_order& order) { instance_.call(batcher_.make, instance_.object(), &order); }

  // These calls enclose the reading of a batch. The outline is empty if the samples have no text.
  void begin_outline();
  std::string_view finish_outline(std::span<const std::uint64_t> indices,
                                  std::uint32_t micro_batches);

  // Returns nothing if the dataset leaves the order to the host.
  std::optional<Listing> list(std::uint64_t pass, const IsMember& is_member);
  // Adds the next part to the latest listing, which must not be complete.
  void list_more(Listing& listing, const IsMember& is_member);
  // Returns false if the dataset can't give the labels without reading the samples.
  bool write_labels(std::span<std::int64_t> classes);
  // Returns nothing if the dataset can't give the length without reading the sample.
  std::optional<std::uint64_t> length(std::uint64_t index, std::size_t field);

  bool has_files() const { return has_files_; }
  bool names_samples() const { return api_.name != nullptr; }
  // Returns "" if the sample has no name. The result is valid until the next call.
  std::string_view name(std::uint64_t index);
  // Returns text such as "sample 7 (/data/cat/7.jpg)" or "sample 7 of /data/x.npy".
  std::string sample_text(std::uint64_t index);

  // Logs a warning in the dataset's name.
  void warn(const std::string& text);

  const Instance& instance() const { return instance_; }

 private:
  void describe(const config::SetSettings& settings, BatchForm requested);
  void append(Listing& listing, const stoker_listing& part, const IsMember& is_member);
  void describe_start(Listing& start, const stoker_listing& part, std::uint64_t length) const;

  Services* services_;
  std::optional<SetView> training_;
  Instance instance_;
  stoker_dataset_api api_;
  stoker_batcher batcher_;
  stoker_long_listing long_listing_;
  stoker_outliner outliner_;
  SetInfo info_;
  bool has_files_ = false;
  std::uint64_t order_key_;
  std::uint64_t batch_size_;
  bool drops_last_;
};

// Implements stoker_sample.needed for callers that need the whole field.
stoker_status needs_all(stoker_sample* self, std::size_t field, std::int64_t* first,
                        std::int64_t* count, stoker_error* error);

}  // namespace stoker::plugin
