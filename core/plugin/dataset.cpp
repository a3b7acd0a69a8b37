#include "plugin/dataset.hpp"

#include <fmt/core.h>

#include <span>

#include "base/checksum.hpp"

namespace stoker::plugin {

Dataset::Dataset(const config::SetSettings& settings, Services& services)
    : instance_(settings.use, services, 1, nullptr),
      api_(instance_.api<stoker_dataset_api>()),
      batcher_(instance_.offered<stoker_batcher>(STOKER_BATCHER_EXTENSION)),
      order_key_(stream_key(services.seed, "listing " + settings.name)),
      batch_size_(settings.batch_size),
      drops_last_(settings.drop_last) {
  constexpr std::uint64_t most_samples = std::uint64_t{1} << 62U;
  if (api_.describe == nullptr || api_.read == nullptr) {
    throw instance_.failure(Failure::Kind::input,
                            "it lacks `describe` or `read`, which every dataset needs");
  }
  instance_.create();
  const stoker_dataset_info* described = nullptr;
  instance_.call(api_.describe, instance_.object(), &described);
  stoker_dataset_info raw = described != nullptr ? at_our_size(described) : stoker_dataset_info{};
  info_.is_stream = makes_batches() && raw.samples == STOKER_UNKNOWN_COUNT;
  info_.shards_itself = info_.is_stream && raw.shards_itself != 0;
  raw.samples = info_.is_stream ? most_samples : raw.samples;
  const bool may_pack = makes_batches() && services.may_pack;
  if ((raw.field_count == 0 && !may_pack) || raw.field_count > STOKER_MAX_FIELDS ||
      raw.samples > most_samples) {
    throw instance_.failure(Failure::Kind::input,
                            fmt::format("it declares {} fields and {} samples; a dataset has 1 to "
                                        "{} fields, and at most 2^62 samples",
                                        raw.field_count, raw.samples, int{STOKER_MAX_FIELDS}));
  }
  all_samples_ = raw.samples;
  info_.name = settings.name;
  info_.samples = std::min(raw.samples, settings.limit.value_or(raw.samples));
  info_.batch_size = std::min(settings.batch_size, info_.samples);
  for (const stoker_field* field : std::span(raw.fields, raw.field_count)) {
    info_.fields.push_back(checked_field(at_our_size(field)));
  }
}

FieldInfo Dataset::checked_field(const stoker_field& raw) const {
  constexpr double largest_sample_bytes = 0x1p36;  // times the largest batch, it still fits 64 bits
  const std::string name = raw.name != nullptr ? raw.name : "";
  const auto expect = [&](bool holds, std::string_view rule) {
    if (!holds) {
      throw instance_.failure(Failure::Kind::input,
                              fmt::format("its field '{}' must {}", name, rule));
    }
  };
  const auto has_name = [&](const FieldInfo& other) { return other.name == name; };
  expect(!name.empty() && std::none_of(info_.fields.begin(), info_.fields.end(), has_name),
         "have a name of its own");
  expect(raw.dtype.bits > 0 && raw.dtype.bits % 8 == 0 && raw.dtype.lanes == 1,
         "have elements of whole bytes, in one lane");
  expect(raw.ndim >= 0 && raw.ndim <= STOKER_MAX_AXES, "have at most 8 axes");
  expect(raw.layout >= STOKER_DENSE && raw.layout <= STOKER_OPAQUE, "be dense, ragged or opaque");
  expect(raw.layout == STOKER_DENSE || !makes_batches(), "be dense, since it makes whole batches");

  FieldInfo field{name,        raw.layout,
                  raw.dtype,   {raw.shape, raw.shape + raw.ndim},
                  raw.classes, raw.source != nullptr ? raw.source : ""};
  auto bytes = static_cast<double>(field.element_bytes());
  for (const std::int64_t extent : field.shape) {
    expect(extent >= 0 || (extent == STOKER_VARYING && raw.layout != STOKER_DENSE),
           "have no negative extent, but STOKER_VARYING if it isn't dense");
    bytes *= static_cast<double>(std::max<std::int64_t>(extent, 1));
  }
  expect(raw.layout == STOKER_DENSE ||
             std::count(field.shape.begin(), field.shape.end(), STOKER_VARYING) > 0,
         "have a varying axis, or be dense");
  expect(bytes <= largest_sample_bytes, "hold at most 64 GiB in a sample");
  return field;
}

std::optional<Listing> Dataset::list(std::uint64_t pass) {
  const stoker_listing* given = nullptr;
  if (api_.list != nullptr && !info_.is_stream) {
    instance_.call(api_.list, instance_.object(), pass, stoker_random_derive(order_key_, pass),
                   &given);
  }
  if (given == nullptr) {
    return std::nullopt;
  }
  const stoker_listing raw = at_our_size(given);
  const auto expect = [&](bool holds, const auto& fault) {
    if (!holds) {
      throw instance_.failure(Failure::Kind::input,
                              fmt::format("its order for pass {} {}", pass + 1, fault()));
    }
  };
  const std::span indices(raw.indices, raw.count);
  const bool is_cut = raw.batch_ends != nullptr;
  const std::span ends =
      is_cut ? std::span(raw.batch_ends, raw.batch_count) : std::span(&raw.count, 1);
  expect(std::ranges::is_sorted(ends) && (ends.empty() ? 0 : ends.back()) == raw.count,
         [] { return "must have batch ends that rise to the number of its indices"; });

  Listing listing{{}, {}, checksum(checksum(bytes_of(indices)) + checksum(bytes_of(ends)))};
  const auto open_rows = [&] {
    return listing.indices.size() - (listing.batch_ends.empty() ? 0 : listing.batch_ends.back());
  };
  for (std::uint64_t at = 0; const std::uint64_t end : ends) {
    for (; at < end; ++at) {
      expect(indices[at] < all_samples_, [&] {
        return fmt::format("has the index {}, but they must be from 0 to {}",
                           static_cast<std::int64_t>(indices[at]), all_samples_ - 1);
      });
      if (indices[at] < info_.samples) {
        listing.indices.push_back(indices[at]);
      }
      if (!is_cut && open_rows() == batch_size_) {
        listing.batch_ends.push_back(listing.indices.size());
      }
    }
    if (open_rows() > 0 && (is_cut || !drops_last_)) {
      listing.batch_ends.push_back(listing.indices.size());
    }
  }
  expect(!listing.batch_ends.empty(), [] {
    return "has no batch; a sampler must start anew each time, and with data.drop_last fill a "
           "batch";
  });
  return listing;
}

bool Dataset::write_labels(std::span<std::int64_t> classes) {
  if (api_.labels != nullptr) {
    instance_.call(api_.labels, instance_.object(), classes.data());
  }
  return api_.labels != nullptr;
}

std::string Dataset::fingerprint() {
  const char* text = nullptr;
  if (api_.fingerprint != nullptr) {
    instance_.call(api_.fingerprint, instance_.object(), &text);
  }
  return text != nullptr ? text : "";
}

}  // namespace stoker::plugin
