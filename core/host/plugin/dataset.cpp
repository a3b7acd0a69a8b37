#include "host/plugin/dataset.hpp"

#include <fmt/core.h>

#include <cmath>
#include <span>

#include "foundation/base/checksum.hpp"
#include "foundation/base/text.hpp"
#include "host/plugin/fields.hpp"
#include "host/plugin/fingerprint.hpp"

namespace stoker::plugin {

namespace {

// A set that is split from the training set has the same dataset, so it needn't conform to it.
std::optional<SetInfo> to_conform_to(const config::SetSettings& settings, const SetInfo* training) {
  if (training == nullptr || settings.source() == training->name) {
    return std::nullopt;
  }
  SetInfo given = *training;
  given.fields = training->given_fields;
  given.samples = training->all_samples;
  return given;
}

// All sets of a plugin are asked for the same form, so that the model gets their batches alike.
BatchForm requested_form(const config::Settings& settings, const std::string& plugin,
                         bool takes_packed) {
  const bool has_transforms =
      std::ranges::any_of(settings.sets, [&](const config::SetSettings& set) {
        return set.use.plugin == plugin && !set.transforms.empty();
      });
  if (has_transforms || !settings.padding.empty() || settings.batch_elements > 0) {
    return BatchForm::rows;
  }
  return takes_packed ? BatchForm::packed : BatchForm::dense;
}

// A dataset may have only one way to work: most read rows, and a stream makes whole batches.
BatchForm settled_form(BatchForm requested, const stoker_dataset_info& info,
                       const stoker_batcher& batcher) {
  if (batcher.make == nullptr || info.reads_samples != 0) {
    return BatchForm::rows;
  }
  return requested == BatchForm::packed && info.field_count == 0 ? BatchForm::packed
                                                                 : BatchForm::dense;
}

}  // namespace

Dataset::Dataset(const config::Settings& settings, const config::SetSettings& set,
                 Services& services, const SetInfo* training)
    : services_(&services),
      training_(to_conform_to(set, training)),
      instance_(set.use, services, 1, nullptr),
      api_(instance_.api<stoker_dataset_api>()),
      batcher_(instance_.offered<stoker_batcher>(STOKER_BATCHER_EXTENSION)),
      long_listing_(instance_.offered<stoker_long_listing>(STOKER_LONG_LISTING_EXTENSION)),
      outliner_(instance_.offered<stoker_outliner>(STOKER_OUTLINER_EXTENSION)),
      order_key_(stream_key(services.seed, "listing " + set.name)),
      batch_size_(set.batch_size),
      drops_last_(set.drop_last) {
  if (api_.describe == nullptr || api_.read == nullptr) {
    throw instance_.failure(Failure::Kind::input,
                            "it lacks `describe` or `read`, which every dataset needs");
  }
  const BatchForm requested = requested_form(settings, set.use.plugin, services.takes_packed);
  stoker_context& context = instance_.context();
  context.wants_samples = requested == BatchForm::rows ? 1 : 0;
  context.may_pack = requested == BatchForm::packed ? 1 : 0;
  context.training = training_ ? training_->raw() : nullptr;
  instance_.create();
  describe(set, requested);
}

void Dataset::describe(const config::SetSettings& settings, BatchForm requested) {
  constexpr std::uint64_t most_samples = std::uint64_t{1} << 62U;
  const stoker_dataset_info* described = nullptr;
  instance_.call(api_.describe, instance_.object(), &described);
  stoker_dataset_info raw = described != nullptr ? at_our_size(described) : stoker_dataset_info{};
  info_.form = settled_form(requested, raw, batcher_);
  has_files_ = raw.has_files != 0;
  info_.is_stream = info_.form != BatchForm::rows && raw.samples == STOKER_UNKNOWN_COUNT;
  info_.shards_itself = info_.is_stream && raw.shards_itself != 0;
  raw.samples = info_.is_stream ? most_samples : raw.samples;
  if ((raw.field_count == 0 && info_.form != BatchForm::packed) ||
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
    if (is_taken || (info_.form == BatchForm::dense && field.layout != STOKER_DENSE)) {
      throw instance_.failure(Failure::Kind::input,
                              fmt::format("its field '{}' must {}", field.name,
                                          is_taken ? "have a name of its own"
                                                   : "be dense, since it makes whole batches"));
    }
    info_.fields.push_back(std::move(field));
  }
  info_.given_fields = info_.fields;
  if (info_.form == BatchForm::packed && raw.packed_labels != nullptr) {
    info_.given_fields = {checked_field(*raw.packed_labels, instance_)};
  }
}

void Dataset::begin_outline() { instance_.call_optional(outliner_.begin); }

std::string_view Dataset::finish_outline(std::span<const std::uint64_t> indices,
                                         std::uint32_t micro_batches) {
  const char* outline = "";
  std::size_t bytes = 0;
  instance_.call_optional(outliner_.finish, indices.data(), indices.size(), micro_batches, &outline,
                          &bytes);
  return {outline, bytes};
}

void Listing::keep_last(std::size_t kept) {
  if (batch_ends.size() <= kept) {
    return;
  }
  const auto first_kept = batch_ends.end() - static_cast<std::ptrdiff_t>(kept);
  const std::uint64_t start = *std::prev(first_kept);
  indices.erase(indices.begin(),
                indices.begin() + static_cast<std::ptrdiff_t>(start - first_position));
  first_position = start;
  first_batch = batches() - kept;
  batch_ends.erase(batch_ends.begin(), first_kept);
}

std::optional<Listing> Dataset::list(std::uint64_t pass, const IsMember& is_member) {
  const stoker_listing* given = nullptr;
  if (!info_.is_stream) {
    instance_.call_optional(api_.list, pass, stoker_random_derive(order_key_, pass), &given);
  }
  if (given == nullptr) {
    return std::nullopt;
  }
  Listing listing;
  listing.pass = pass;
  append(listing, at_our_size(given), is_member);
  return listing;
}

void Dataset::list_more(Listing& listing, const IsMember& is_member) {
  const stoker_listing* given = nullptr;
  instance_.call(long_listing_.next, instance_.object(), &given);
  append(listing, at_our_size(given), is_member);
}

void Dataset::describe_start(Listing& start, const stoker_listing& part,
                             std::uint64_t length) const {
  if (start.is_complete) {
    return;
  }
  start.checksum = fingerprint_part("start", start.checksum);
  // Splits take about the same share of the whole pass as of its first part.
  const bool is_cut = part.batch_ends != nullptr;
  const double kept = static_cast<double>(is_cut ? start.batches() : start.indices.size()) /
                      static_cast<double>(is_cut ? part.batch_count : part.count);
  const double batches =
      static_cast<double>(length) * kept / static_cast<double>(is_cut ? 1 : batch_size_);
  start.stated_batches =
      static_cast<std::uint64_t>(drops_last_ ? std::floor(batches) : std::ceil(batches));
}

void Dataset::append(Listing& listing, const stoker_listing& part, const IsMember& is_member) {
  const auto expect = [&](bool holds, const auto& fault) {
    if (!holds) {
      throw instance_.failure(Failure::Kind::input,
                              fmt::format("its order for pass {} {}", listing.pass + 1, fault()));
    }
  };
  const std::span indices(part.indices, part.count);
  const bool is_cut = part.batch_ends != nullptr;
  const std::span ends =
      is_cut ? std::span(part.batch_ends, part.batch_count) : std::span(&part.count, 1);
  expect(std::ranges::is_sorted(ends) && (ends.empty() ? 0 : ends.back()) == part.count,
         [] { return "must have batch ends that rise to the number of its indices"; });

  std::int32_t has_more = 0;
  std::uint64_t length = 0;
  instance_.call_optional(long_listing_.has_more, &has_more, &length);
  listing.is_complete = has_more == 0;

  const auto position = [&] { return listing.first_position + listing.indices.size(); };
  const auto open_rows = [&] {
    return position() -
           (listing.batch_ends.empty() ? listing.first_position : listing.batch_ends.back());
  };
  listing.indices.reserve(listing.indices.size() + indices.size());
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
        listing.batch_ends.push_back(position());
      }
    }
    if (open_rows() > 0 && (is_cut || (listing.is_complete && !drops_last_))) {
      listing.batch_ends.push_back(position());
    }
  }
  expect(listing.batches() > 0 || !listing.is_complete, [] {
    return "has no batch; a sampler must start anew each time, and with data.drop_last fill a "
           "batch";
  });

  if (listing.given == 0) {
    listing.checksum = checksum(checksum(bytes_of(indices)) + checksum(bytes_of(ends)));
    describe_start(listing, part, length);
  }
  listing.given += std::max(indices.size(), ends.size());
}

bool Dataset::write_labels(std::span<std::int64_t> classes) {
  return instance_.call_optional(api_.labels, classes.data());
}

std::optional<std::uint64_t> Dataset::length(std::uint64_t index, std::size_t field) {
  std::uint64_t length = 0;
  const bool is_stated = instance_.call_optional(api_.length, index, field, &length);
  return is_stated ? std::optional(length) : std::nullopt;
}

std::string_view Dataset::name(std::uint64_t index) {
  return instance_.optional_text(api_.name, index);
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
  return with_files_summed(instance_.optional_text(api_.fingerprint), *services_);
}

}  // namespace stoker::plugin
