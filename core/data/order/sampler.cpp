#include "data/order/sampler.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "data/order/length_index.hpp"
#include "host/plugin/fingerprint.hpp"

namespace stoker::data {
namespace {

std::uint64_t most_rows_in(const plugin::Listing& listing) {
  std::uint64_t most = 0;
  for (std::uint64_t start = listing.first_position; const std::uint64_t end : listing.batch_ends) {
    most = std::max(most, end - std::exchange(start, end));
  }
  return most;
}

plugin::IsMember members_of(const plugin::Dataset& dataset, std::size_t set,
                            const config::Settings& settings) {
  return [selection = Selection(settings, set, dataset.info())](std::uint64_t index) {
    return selection.contains(index);
  };
}

// Adds parts to a listing until it is complete, or `has_enough` says so.
template <class HasEnough>
void extend(plugin::Dataset& dataset, plugin::Listing& listing, const plugin::IsMember& is_member,
            HasEnough has_enough) {
  const std::uint64_t most_given = listing.given + 20 * dataset.info().all_samples + 10'000'000;
  while (!listing.is_complete && !has_enough()) {
    if (listing.given > most_given) {
      throw dataset.instance().failure(
          Failure::Kind::input,
          "its sampler doesn't seem to end; make it give one pass, or give it a __len__. For "
          "training, you may set train.steps or train.steps_per_epoch instead");
    }
    dataset.list_more(listing, is_member);
  }
}

// A split set doesn't use its source's sampler. Only the training set takes a pass in parts.
std::optional<plugin::Listing> own_listing(plugin::Dataset& dataset, std::size_t set,
                                           const config::Settings& settings, std::uint64_t pass) {
  if (!settings.sets[set].split_from.empty()) {
    return std::nullopt;
  }
  const plugin::IsMember is_member = members_of(dataset, set, settings);
  std::optional<plugin::Listing> listing = dataset.list(pass, is_member);
  if (listing) {
    extend(dataset, *listing, is_member,
           [&] { return set == training_set && listing->batches() > 0; });
  }
  return listing;
}

// Gives 0 for a pass that has no stated length, if the run's length doesn't depend on it.
std::uint64_t batches_in_long_pass(plugin::Dataset& dataset, plugin::Listing& listing,
                                   const config::Settings& settings) {
  if (listing.stated_batches > 0 || settings.steps > 0 || settings.steps_per_epoch > 0) {
    return listing.stated_batches;
  }
  extend(dataset, listing, members_of(dataset, training_set, settings), [&] {
    listing.keep_last(0);
    return false;
  });
  return listing.batches();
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
  set.listed_batches.assign(1, listing.batch_ends.size());
  set.batch_size = most_rows_in(listing);
}

}  // namespace

bool has_long_passes(const plugin::SetInfo& set) {
  return set.order != plugin::without_parts(set.order);
}

void Sampler::survey(plugin::Dataset& dataset, std::size_t number, plugin::SetInfo& set,
                     const config::Settings& settings, plugin::Services& services) {
  // Limit the work rather than the time, so that every launch finds the same length.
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
    std::optional<plugin::Listing> listing = own_listing(dataset, number, settings, pass);
    if (!listing || (pass > 0 && !listing->is_complete)) {
      return;
    }
    services.thread_status->advance();
    counted += std::max<std::uint64_t>(listing->indices.size(), set.samples);
    set.order = pass == 0 ? listing->checksum : set.order;
    set.batch_size = std::max(set.batch_size, most_rows_in(*listing));
    if (!listing->is_complete) {
      set.listed_batches.assign(1, batches_in_long_pass(dataset, *listing, settings));
      return;
    }
    set.listed_batches.push_back(listing->batches());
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

const plugin::Listing& Sampler::listing(const Work& work) {
  Source& source = sources_[work.set];
  std::map<std::uint64_t, Kept>& passes = source.passes;
  while (!passes.empty() && passes.begin()->first < work.pass &&
         passes.begin()->second.last_step + reach_ < work.step) {
    passes.erase(passes.begin());
  }
  Kept& kept = passes[work.pass];
  kept.last_step = std::max(kept.last_step, work.step);
  plugin::Listing& listing = kept.listing;
  if (listing.batches() == 0 || work.position < listing.first_position ||
      (!listing.is_complete && source.open_pass != work.pass)) {
    listing = list(work.set, work.pass);
  }
  const auto has_enough = [&] {
    const std::vector<std::uint64_t>& ends = listing.batch_ends;
    return listing.is_complete || (ends.size() > 1 && ends[ends.size() - 2] > work.position);
  };
  while (!has_enough()) {
    ipc::ThreadStatus& thread_status = *services_->thread_status;
    const ipc::Phase before = thread_status.phase();
    thread_status.enter(ipc::Phase::starting);
    listing.keep_last(reach_ + 2);
    plugin::Dataset& dataset = source.dataset.value();
    extend(dataset, listing, members_of(dataset, work.set, *settings_),
           [&, batches = listing.batches()] { return listing.batches() > batches; });
    check_batch_sizes(work.set, listing);
    thread_status.enter(before);
  }
  return listing;
}

plugin::Listing Sampler::list(std::size_t set, std::uint64_t pass) {
  if (settings_->batch_elements > 0) {
    return LengthIndex(set, *settings_, *services_).list(pass);
  }
  ipc::ThreadStatus& thread_status = *services_->thread_status;
  const ipc::Phase before = thread_status.phase();
  thread_status.enter(ipc::Phase::starting);
  std::optional<plugin::Dataset>& dataset = sources_[set].dataset;
  if (!dataset) {
    services_->muted = true;
    dataset.emplace(*settings_, settings_->sets[set], *services_,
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
  thread_status.enter(before);
  return listing;
}

plugin::Listing Sampler::checked_listing(std::size_t set, std::uint64_t pass) {
  plugin::Dataset& dataset = sources_[set].dataset.value();
  const plugin::SetInfo& info = (*sets_)[set];
  std::optional<plugin::Listing> listing = own_listing(dataset, set, *settings_, pass);
  sources_[set].open_pass = pass;
  if (!listing || (pass == 0 && listing->checksum != info.order) ||
      (pass < info.listed_batches.size() && !has_long_passes(info) &&
       listing->batches() != info.listed_batches[pass])) {
    throw dataset.instance().failure(
        Failure::Kind::input,
        "its order is not the same in every process. A sampler must give the whole pass, which "
        "Stoker divides among the ranks, and draw only from the global generators or from ones "
        "with a fixed seed");
  }
  check_batch_sizes(set, *listing);
  return std::move(*listing);
}

void Sampler::check_batch_sizes(std::size_t set, const plugin::Listing& listing) const {
  const plugin::SetInfo& info = (*sets_)[set];
  if (const std::uint64_t rows = most_rows_in(listing);
      rows > info.batch_size && info.form != plugin::BatchForm::packed) {
    throw sources_[set].dataset.value().instance().failure(
        Failure::Kind::input, fmt::format("pass {} has a batch of {} samples, but the model has "
                                          "room for {}; raise data.batch_size, which bounds them",
                                          listing.pass + 1, rows, info.batch_size));
  }
}

}  // namespace stoker::data
