#include "plugin/dataset.hpp"

#include <fmt/core.h>

#include <span>

#include "base/checksum.hpp"
#include "base/text.hpp"
#include "plugin/fields.hpp"

namespace stoker::plugin {

namespace {

// A set that is split off has the very dataset of its source.
std::optional<SetInfo> to_conform_to(const config::SetSettings& settings, const SetInfo* training) {
  if (training == nullptr || settings.source() == training->name) {
    return std::nullopt;
  }
  SetInfo given = *training;
  given.fields = training->given_fields;
  given.samples = training->all_samples;
  return given;
}

}  // namespace

Dataset::Dataset(const config::SetSettings& settings, Services& services, const SetInfo* training)
    : training_(to_conform_to(settings, training)),
      instance_(settings.use, services, 1, nullptr),
      api_(instance_.api<stoker_dataset_api>()),
      batcher_(instance_.offered<stoker_batcher>(STOKER_BATCHER_EXTENSION)),
      order_key_(stream_key(services.seed, "listing " + settings.name)),
      batch_size_(settings.batch_size),
      drops_last_(settings.drop_last) {
  if (api_.describe == nullptr || api_.read == nullptr) {
    throw instance_.failure(Failure::Kind::input,
                            "it lacks `describe` or `read`, which every dataset needs");
  }
  stoker_context& context = instance_.context();
  context.wants_samples = settings.wants_samples ? 1 : 0;
  context.may_pack = services.may_pack && !settings.wants_samples ? 1 : 0;
  context.training = training_ ? training_->raw() : nullptr;
  instance_.create();
  describe(settings, context.may_pack != 0);
}

void Dataset::describe(const config::SetSettings& settings, bool may_pack) {
  constexpr std::uint64_t most_samples = std::uint64_t{1} << 62U;
  const stoker_dataset_info* described = nullptr;
  instance_.call(api_.describe, instance_.object(), &described);
  stoker_dataset_info raw = described != nullptr ? at_our_size(described) : stoker_dataset_info{};
  makes_batches_ = batcher_.make != nullptr && raw.reads_samples == 0;
  has_files_ = raw.has_files != 0;
  info_.is_stream = makes_batches_ && raw.samples == STOKER_UNKNOWN_COUNT;
  info_.shards_itself = info_.is_stream && raw.shards_itself != 0;
  raw.samples = info_.is_stream ? most_samples : raw.samples;
  if ((raw.field_count == 0 && !(makes_batches_ && may_pack)) ||
      raw.field_count > STOKER_MAX_FIELDS || raw.samples > most_samples) {
    throw instance_.failure(Failure::Kind::input,
                            fmt::format("it declares {} fields and {} samples; a dataset has 1 to "
                                        "{} fields, and at most 2^62 samples",
                                        raw.field_count, raw.samples, int{STOKER_MAX_FIELDS}));
  }
  info_.name = settings.name;
  info_.samples = info_.all_samples = raw.samples;
  info_.overlap = std::min(raw.overlap, raw.samples);
  for (const stoker_field* declared : std::span(raw.fields, raw.field_count)) {
    FieldInfo field = checked_field(*declared, instance_);
    const bool is_taken = find_field(info_.fields, field.name) != nullptr;
    if (is_taken || (makes_batches_ && field.layout != STOKER_DENSE)) {
      throw instance_.failure(Failure::Kind::input,
                              fmt::format("its field '{}' must {}", field.name,
                                          is_taken ? "have a name of its own"
                                                   : "be dense, since it makes whole batches"));
    }
    info_.fields.push_back(std::move(field));
  }
  info_.given_fields = info_.fields;
  if (info_.fields.empty() && raw.packed_labels != nullptr) {
    info_.given_fields = {checked_field(*raw.packed_labels, instance_)};
  }
}

std::optional<Listing> Dataset::list(std::uint64_t pass,
                                     const std::function<bool(std::uint64_t)>& is_member) {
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
      expect(indices[at] < info_.samples, [&] {
        return fmt::format("has the index {}, but they must be from 0 to {}",
                           static_cast<std::int64_t>(indices[at]), info_.samples - 1);
      });
      if (is_member(indices[at])) {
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

std::optional<std::uint64_t> Dataset::length(std::uint64_t index, std::size_t field) {
  if (api_.length == nullptr) {
    return std::nullopt;
  }
  std::uint64_t length = 0;
  instance_.call(api_.length, instance_.object(), index, field, &length);
  return length;
}

std::string_view Dataset::name(std::uint64_t index) {
  const char* text = nullptr;
  if (api_.name != nullptr) {
    instance_.call(api_.name, instance_.object(), index, &text);
  }
  return text != nullptr ? text : "";
}

void Dataset::warn(const std::string& text) {
  const stoker_host* host = instance_.context().host;
  host->log(host, STOKER_LOG_WARNING, text.c_str());
}

std::string Dataset::sample_text(std::uint64_t index) {
  if (const std::string_view own = name(index); !own.empty()) {
    return fmt::format("sample {} ({})", index, own);
  }
  const std::string files = join(info_.sources(), " and ");
  return fmt::format("sample {}{}", index, files.empty() ? "" : " of " + files);
}

stoker_status needs_all(stoker_sample* /*self*/, std::size_t /*field*/, std::int64_t* /*first*/,
                        std::int64_t* /*count*/, stoker_error* /*error*/) {
  return STOKER_OK;
}

std::string Dataset::fingerprint() {
  const char* text = nullptr;
  if (api_.fingerprint != nullptr) {
    instance_.call(api_.fingerprint, instance_.object(), &text);
  }
  return text != nullptr ? text : "";
}

}  // namespace stoker::plugin
