#include "data/sampler.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "data/length_index.hpp"
#include "data/schedule.hpp"

namespace stoker::data {
namespace {

std::uint64_t most_rows_in(const plugin::Listing& listing) {
  std::uint64_t most = 0;
  for (std::uint64_t start = 0; const std::uint64_t end : listing.batch_ends) {
    most = std::max(most, end - std::exchange(start, end));
  }
  return most;
}

// A set that is split off doesn't take its source's sampler.
std::optional<plugin::Listing> own_listing(plugin::Dataset& dataset, std::size_t set,
                                           const config::Settings& settings, std::uint64_t pass) {
  if (!settings.sets[set].split_from.empty()) {
    return std::nullopt;
  }
  const Selection selection(settings, set, dataset.info().all_samples);
  return dataset.list(pass, [&](std::uint64_t index) { return selection.contains(index); });
}

void survey_lengths(plugin::Dataset& dataset, std::size_t number, plugin::SetInfo& set,
                    const config::Settings& settings, plugin::Services& services) {
  if (own_listing(dataset, number, settings, 0)) {
    throw plugin::PluginFailure(
        Failure::Kind::input,
        fmt::format(
            "data.batch_elements and the sampler of data.{} would both decide the order; keep one",
            set.name),
        "data", "batch_elements");
  }
  set.order = LengthIndex::build(
      dataset, number,
      static_cast<std::size_t>(plugin::find_field(set.fields, set.measured_field) -
                               set.fields.data()),
      settings, services);
  const plugin::Listing listing = LengthIndex(number, settings, services).list(0);
  set.listed_batches = {listing.batch_ends.size()};
  set.batch_size = most_rows_in(listing);
}

}  // namespace

void Sampler::survey(plugin::Dataset& dataset, std::size_t number, plugin::SetInfo& set,
                     const config::Settings& settings, plugin::Services& services) {
  // A bound on work, and not on time, so that every launch finds the same length.
  constexpr std::uint64_t most_counted_samples = 1'000'000;
  constexpr std::uint64_t most_counted_passes = 1000;
  const bool trains = number == training_set;
  if (set.samples == 0) {
    return;
  }
  if (settings.batch_elements > 0) {
    survey_lengths(dataset, number, set, settings, services);
    return;
  }
  if (trains && settings.weighs_classes) {
    set.order = ClassIndex::build(dataset, settings, services);
    return;
  }
  const std::uint64_t passes =
      trains && settings.steps_per_epoch == 0
          ? std::clamp<std::uint64_t>(settings.epochs, 1, most_counted_passes)
          : 1;
  for (std::uint64_t pass = 0, counted = 0; pass < passes && counted < most_counted_samples;
       ++pass) {
    const std::optional<plugin::Listing> listing = own_listing(dataset, number, settings, pass);
    if (!listing) {
      return;
    }
    services.post->advance();
    counted += std::max<std::uint64_t>(listing->indices.size(), set.samples);
    set.order = pass == 0 ? listing->checksum : set.order;
    set.listed_batches.push_back(listing->batch_ends.size());
    set.batch_size = std::max(set.batch_size, most_rows_in(*listing));
  }
}

Sampler::Sampler(const config::Settings& settings, const std::vector<plugin::SetInfo>& sets,
                 plugin::Services& services, std::uint64_t reach)
    : settings_(&settings),
      sets_(&sets),
      services_(&services),
      reach_(reach),
      sources_(sets.size()) {
  if (settings.weighs_classes) {
    classes_.emplace(settings, services);
  }
}

const plugin::Listing& Sampler::listing(std::size_t set, std::uint64_t pass, std::uint64_t step) {
  std::map<std::uint64_t, Kept>& passes = sources_[set].passes;
  while (!passes.empty() && passes.begin()->first < pass &&
         passes.begin()->second.last_step + reach_ < step) {
    passes.erase(passes.begin());
  }
  auto found = passes.find(pass);
  if (found == passes.end()) {
    found = passes.emplace(pass, Kept{list(set, pass)}).first;
  }
  found->second.last_step = std::max(found->second.last_step, step);
  return found->second.listing;
}

plugin::Listing Sampler::list(std::size_t set, std::uint64_t pass) {
  if (settings_->batch_elements > 0) {
    return LengthIndex(set, *settings_, *services_).list(pass);
  }
  link::Post& post = *services_->post;
  const link::Phase before = post.phase();
  post.enter(link::Phase::starting);
  std::optional<plugin::Dataset>& dataset = sources_[set].dataset;
  if (!dataset) {
    services_->muted = true;
    dataset.emplace(settings_->sets[set], *services_,
                    set != training_set ? &sets_->front() : nullptr);
    services_->muted = false;
    if (pass > 0) {
      checked_listing(set, 0);
    }
  }
  plugin::Listing listing = checked_listing(set, pass);
  if (set != training_set) {
    dataset.reset();
  }
  post.enter(before);
  return listing;
}

plugin::Listing Sampler::checked_listing(std::size_t set, std::uint64_t pass) {
  plugin::Dataset& dataset = sources_[set].dataset.value();
  const plugin::SetInfo& info = (*sets_)[set];
  std::optional<plugin::Listing> listing = own_listing(dataset, set, *settings_, pass);
  if (!listing || (pass == 0 && listing->checksum != info.order) ||
      (pass < info.listed_batches.size() &&
       listing->batch_ends.size() != info.listed_batches[pass])) {
    throw dataset.instance().failure(
        Failure::Kind::input,
        "its order is not the same in every process. A sampler must give the whole pass, which "
        "Stoker divides among the ranks, and draw only from the global generators or from ones "
        "with a fixed seed");
  }
  if (const std::uint64_t rows = most_rows_in(*listing);
      rows > info.batch_size && !info.fields.empty()) {
    throw dataset.instance().failure(
        Failure::Kind::input, fmt::format("pass {} has a batch of {} samples, but the model has "
                                          "room for {}; raise data.batch_size, which bounds them",
                                          pass + 1, rows, info.batch_size));
  }
  return std::move(*listing);
}

}  // namespace stoker::data
