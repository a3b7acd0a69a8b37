#include "data/order/length_index.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "data/order/lone_sample.hpp"
#include "foundation/base/checksum.hpp"

namespace stoker::data {
namespace {

constexpr std::size_t words_in_bucket = sizeof(LengthIndex::Bucket) / sizeof(std::uint64_t);

struct Measured {
  std::uint64_t length;
  std::uint64_t index;
};

plugin::PluginFailure bad_budget(const std::string& text) {
  return {Failure::Kind::input, text, "data", "batch_elements"};
}

std::string cache_key_of(const config::SetSettings& set) { return "lengths of " + set.use.table; }

std::uint64_t length_of(plugin::Dataset& dataset, std::uint64_t index, LoneSample& sample,
                        std::size_t field) {
  if (const std::optional<std::uint64_t> stated = dataset.length(index, field)) {
    return *stated;
  }
  sample.index = index;
  sample.random_key = stoker_random_derive(0, index);
  sample.lengths[field] = 0;
  dataset.read(sample);
  return sample.lengths[field];
}

// A sample that will be skipped counts as empty. A loader reports it later, when it reads it.
std::vector<Measured> measure_all(plugin::Dataset& dataset, std::size_t field,
                                  const Selection& selection, const config::Settings& settings,
                                  const plugin::Services& services) {
  const bool skips = settings.max_skipped_samples > 0;
  std::vector<Measured> measured;
  LoneSample sample(dataset.info());
  const std::string& table = dataset.instance().table();
  for (std::uint64_t place = 0; place < selection.size(); ++place) {
    Measured& each = measured.emplace_back(Measured{0, selection(place)});
    try {
      each.length =
          services.look_at(table, each.index) ? length_of(dataset, each.index, sample, field) : 0;
    } catch (const plugin::PluginFailure& failure) {
      if (!skips || failure.kind() == Failure::Kind::transient) {
        throw plugin::PluginFailure(
            failure.kind(),
            fmt::format("cannot measure {} in {}", dataset.sample_text(each.index), failure.what()),
            failure.table(), "");
      }
    }
  }
  services.look_at(table, ipc::no_sample);
  const auto is_oversize = [&](const Measured& each) {
    return each.length > settings.batch_elements;
  };
  if (const auto oversize =
          static_cast<std::uint64_t>(std::ranges::count_if(measured, is_oversize));
      oversize > 0 && !skips) {
    const Measured longest = std::ranges::max(measured, {}, &Measured::length);
    throw bad_budget(
        fmt::format(R"(in data.{}, {} {}, or leave such samples out with data.on_error = "skip")",
                    dataset.info().name,
                    oversize > 1 ? fmt::format("{} samples are too long; the longest, {},",
                                               oversize, dataset.sample_text(longest.index))
                                 : dataset.sample_text(longest.index),
                    oversize_text(longest.length, settings.batch_elements)));
  }
  for (Measured& each : measured) {
    each.length = is_oversize(each) ? 0 : each.length;
  }
  return measured;
}

}  // namespace

std::optional<std::size_t> measured_field(const plugin::SetInfo& given,
                                          const config::Settings& settings,
                                          const plugin::SetInfo* training) {
  if (settings.batch_elements == 0) {
    return std::nullopt;
  }
  const std::string& wanted =
      training != nullptr ? training->measured_field : settings.length_field;
  const auto fitness = [&](const plugin::FieldInfo& field) {
    return std::tuple(field.layout == STOKER_RAGGED && (wanted.empty() || field.name == wanted),
                      settings.padding.contains(field.name), field.usual_shape.empty());
  };
  const auto found = std::ranges::max_element(given.fields, {}, fitness);
  if (found == given.fields.end() || !std::get<0>(fitness(*found))) {
    throw bad_budget(fmt::format(
        "data.batch_elements needs {} whose length varies, but data.{} has {}; use data.batch_size",
        wanted.empty() ? "samples" : "a field " + wanted, given.name, given.text()));
  }
  return found - given.fields.begin();
}

std::string oversize_text(std::uint64_t length, std::uint64_t budget) {
  return fmt::format("has {} elements, more than data.batch_elements = {}; raise that", length,
                     budget);
}

std::string LengthIndex::build(plugin::Dataset& dataset, std::size_t set, std::size_t field,
                               const config::Settings& settings, plugin::Services& services) {
  const config::SetSettings& own = settings.sets[set];
  std::vector<Measured> measured =
      measure_all(dataset, field, Selection(settings, set, dataset.info()), settings, services);
  std::ranges::sort(measured, [](const Measured& a, const Measured& b) {
    return std::pair(b.length, a.index) < std::pair(a.length, b.index);
  });

  std::vector<std::uint64_t> stored{0};
  for (std::uint64_t first = 0; first < measured.size(); ++stored.front()) {
    const std::uint64_t longest = measured[first].length;
    const std::uint64_t rows =
        std::min(own.batch_size, settings.batch_elements / std::max<std::uint64_t>(longest, 1));
    const double shortest = static_cast<double>(longest) * (1 - settings.bucket_width);
    const std::span rest = std::span(measured).subspan(first);
    const auto within = static_cast<std::uint64_t>(
        std::ranges::partition_point(
            rest,
            [&](const Measured& each) { return static_cast<double>(each.length) >= shortest; }) -
        rest.begin());
    // Shorter samples fill the bucket's last batch, so only the last bucket has a partial batch.
    const std::uint64_t count =
        std::min<std::uint64_t>((within + rows - 1) / rows * rows, rest.size());
    stored.insert(stored.end(), {first, count, rows});
    first += count;
  }
  for (const Measured& each : measured) {
    stored.push_back(each.index);
  }
  services.cache.keep(cache_key_of(own), bytes_of(std::span(stored)));
  // A resume may batch an evaluation set differently, so its checksum omits the buckets.
  return checksum(bytes_of(std::span(stored).last(set == 0 ? stored.size() : measured.size())));
}

LengthIndex::LengthIndex(std::size_t set, const config::Settings& settings,
                         plugin::Services& services)
    : drops_last_(settings.sets[set].drop_last) {
  const std::string_view bytes = services.cache.keep(cache_key_of(settings.sets[set]), {});
  const std::span stored(reinterpret_cast<const std::uint64_t*>(bytes.data()),
                         bytes.size() / sizeof(std::uint64_t));
  buckets_ = {reinterpret_cast<const Bucket*>(&stored[1]), stored.front()};
  members_ = stored.subspan(1 + buckets_.size() * words_in_bucket);
  if (set == 0 && settings.shuffle) {
    key_ = plugin::stream_key(settings.seed, "buckets");
  }
}

plugin::Listing LengthIndex::list(std::uint64_t pass) const {
  struct Batch {
    std::size_t bucket;
    std::uint64_t first;  // in it
  };
  const std::uint64_t key = stoker_random_derive(key_.value_or(0), pass);
  std::vector<Batch> batches;
  for (std::size_t number = 0; number < buckets_.size(); ++number) {
    for (std::uint64_t first = 0; first < buckets_[number].count; first += buckets_[number].rows) {
      batches.push_back({number, first});
    }
  }
  if (drops_last_ && batches.size() > 1 && buckets_.back().count % buckets_.back().rows != 0) {
    batches.pop_back();
  }
  plugin::Listing listing;
  listing.indices.reserve(members_.size());
  const Shuffle among_batches(key, batches.size());
  for (std::size_t position = 0; position < batches.size(); ++position) {
    const Batch& batch = batches[key_ ? among_batches(position) : position];
    const Bucket& bucket = buckets_[batch.bucket];
    const Shuffle within_bucket(stoker_random_derive(key, batch.bucket), bucket.count);
    for (std::uint64_t place = batch.first;
         place < std::min(batch.first + bucket.rows, bucket.count); ++place) {
      listing.indices.push_back(members_[bucket.first + (key_ ? within_bucket(place) : place)]);
    }
    listing.batch_ends.push_back(listing.indices.size());
  }
  return listing;
}

}  // namespace stoker::data
