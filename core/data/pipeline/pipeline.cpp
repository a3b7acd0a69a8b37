#include "data/pipeline/pipeline.hpp"

#include <fmt/core.h>

#include <stoker/cpp/elements.hpp>

#include "data/order/length_index.hpp"
#include "foundation/base/text.hpp"

namespace stoker::data {
namespace {

void refuse_to_divide_stream(const config::Settings& settings, const config::SetSettings& set,
                             const Selection& selection) {
  if (selection.is_drawn()) {
    const auto split =
        std::ranges::find(settings.sets, set.source(), &config::SetSettings::split_from);
    throw plugin::PluginFailure(
        Failure::Kind::input,
        fmt::format("data.{} is a stream, which has no indices to draw from; divide it in its own "
                    "code, or use `limit` or train.steps",
                    set.source()),
        split != settings.sets.end() ? split->use.table : set.use.table,
        split != settings.sets.end() ? "split_from" : "subset");
  }
}

// Makes a field ragged again after a transform fixed its shape, so it has lengths as in other sets.
bool vary_again(plugin::FieldInfo& field, const plugin::FieldInfo& given) {
  if (given.layout != STOKER_RAGGED) {
    return false;
  }
  for (std::size_t axis = 0; axis < field.shape.size(); ++axis) {
    const bool varies = field.shape.size() == given.shape.size()
                            ? given.shape[axis] == STOKER_VARYING
                            : axis + 1 == field.shape.size();
    field.shape[axis] = varies ? std::int64_t{STOKER_VARYING} : field.shape[axis];
  }
  return !field.shape.empty();
}

}  // namespace

Pipeline::Pipeline(const config::Settings& settings, std::size_t set, plugin::Services& services,
                   const plugin::SetInfo* training)
    : dataset_(settings, settings.sets[set], services, training),
      info_(dataset_.info()),
      budget_(settings.batch_elements),
      measured_field_(measured_field(info_, settings, training)) {
  const config::SetSettings& own = settings.sets[set];
  const Selection selection(settings, set, info_);
  if (info_.is_stream) {
    refuse_to_divide_stream(settings, own, selection);
  }
  info_.samples = selection.size();
  info_.split_offset = selection.first();
  info_.batch_size = std::min(own.batch_size, info_.samples);
  check_transforms_fields(own);
  info_.measured_field = measured_field_ ? info_.fields[*measured_field_].name : "";
  if (training != nullptr) {
    check_class_names(dataset_, *training);
  }

  for (std::size_t number = 0; number < info_.fields.size(); ++number) {
    plugin::FieldInfo& field = info_.fields[number];
    const plugin::FieldInfo* trained =
        training != nullptr ? plugin::find_field(training->given_fields, field.name) : nullptr;
    if (trained != nullptr && ClassNumbers::are_needed(field, *trained)) {
      class_numbers_.try_emplace(number, field, *trained, dataset_.instance());
    }
    const bool stays_ragged = settings.padding.contains(field.name) || measured_field_ == number;
    field = paths_.emplace_back(field, number, own, services, stays_ragged).output();
    if (info_.form == plugin::BatchForm::dense && field.layout != STOKER_DENSE) {
      throw dataset_.instance().failure(
          Failure::Kind::input,
          fmt::format("it makes whole batches, so its transforms must leave {} with one shape",
                      field.text()));
    }
  }
  add_padding(settings, training == nullptr);
  is_direct_ =
      info_.form != plugin::BatchForm::rows || (budget_ == 0 && class_numbers_.empty() &&
                                                std::ranges::all_of(paths_, &FieldPath::is_direct));
  whole_fields_.resize(paths_.size());
}

void Pipeline::check_transforms_fields(const config::SetSettings& settings) const {
  for (const config::TransformSettings& transform : settings.transforms) {
    for (const std::string& name : transform.fields) {
      if (plugin::find_field(info_.fields, name) == nullptr) {
        throw plugin::PluginFailure(
            Failure::Kind::input,
            fmt::format("{} is for the field {}, but data.{} has {}; set its `fields`",
                        transform.use.table, name, settings.name, info_.text()),
            transform.use.table, "fields");
      }
    }
  }
}

void Pipeline::add_padding(const config::Settings& settings, bool trains) {
  for (const auto& [name, value] : settings.padding) {
    const auto refuse = [&, name = name](const std::string& why) {
      return plugin::PluginFailure(
          Failure::Kind::input, fmt::format("data.pad has {}, but {}", name, why), "data", "pad");
    };
    const auto found = std::ranges::find(info_.fields, name, &plugin::FieldInfo::name);
    if (found == info_.fields.end() && !trains) {
      continue;
    }
    if (found == info_.fields.end() || found->layout == STOKER_OPAQUE ||
        (found->layout == STOKER_DENSE && trains && info_.form == plugin::BatchForm::dense)) {
      throw refuse(fmt::format("data.{} has {}; name a field whose length varies", info_.name,
                               info_.text()));
    }
    if (found->layout == STOKER_DENSE &&
        !vary_again(*found, *plugin::find_field(dataset_.info().fields, name))) {
      continue;
    }
    if (element_of(value, found->dtype).empty()) {
      throw refuse(fmt::format("{} can't hold {}; choose another value, or cast the field",
                               found->text(), value));
    }
    found->layout = STOKER_PADDED;
    found->padding = value;
    plugin::FieldInfo lengths{name + "_length", STOKER_DENSE, i64, {}, 0, ""};
    if (found->varying_axes() > 1) {
      lengths.shape = {static_cast<std::int64_t>(found->varying_axes())};
    }
    if (plugin::find_field(info_.fields, lengths.name) != nullptr ||
        info_.fields.size() == STOKER_MAX_FIELDS) {
      throw refuse(
          fmt::format("data.{} has no room for a field {}; rename or remove one of its own",
                      info_.name, lengths.name));
    }
    info_.fields.push_back(lengths);
  }
}

std::string Pipeline::fixed_transform() const {
  for (const FieldPath& path : paths_) {
    for (const plugin::Transform& transform : path.transforms()) {
      if (!transform.is_random()) {
        return transform.instance().table();
      }
    }
  }
  return "";
}

void Pipeline::check_budget(std::uint64_t index, std::uint64_t length) {
  if (length > budget_) {
    throw bad_input("it " + oversize_text(length, budget_));
  }
  // Stated lengths are rounded, and augmentation may stretch a sample a little.
  if (length > (budget_ + budget_ / 4) / batch_rows_ &&
      !std::exchange(has_warned_of_overrun_, true)) {
    dataset_.warn(
        fmt::format("sample {} has {} elements, more than when it was measured, so its batch is "
                    "well beyond data.batch_elements; "
                    "check the lengths that are stated, and that none depends on chance",
                    index, length));
  }
}

void* Pipeline::allocate(stoker_sample& out, std::size_t field, const std::int64_t* shape) {
  if (field >= paths_.size()) {
    throw failed(fmt::format("there is no field {} to allocate", field));
  }
  if (measured_field_ == field) {
    check_budget(out.index, dataset_.info().fields[field].length_of(shape));
  }
  return paths_[field].allocate(out, shape);
}

void Pipeline::read_along_paths(stoker_sample& out) {
  std::array<void*, STOKER_MAX_FIELDS> dense;
  for (std::size_t field = 0; field < paths_.size(); ++field) {
    dense[field] = paths_[field].begin(out);
  }
  Staged staged{out, this, &out};
  staged.dense = dense.data();
  staged.allocate = [](stoker_sample* self, std::size_t field, const std::int64_t* shape,
                       void** data, stoker_error* error) {
    const Staged& sample = *static_cast<Staged*>(self);
    return plugin::answering(error,
                             [&] { *data = sample.pipeline->allocate(*sample.out, field, shape); });
  };
  staged.needed = [](stoker_sample* self, std::size_t field, std::int64_t* first,
                     std::int64_t* count, stoker_error* error) {
    const Staged& sample = *static_cast<Staged*>(self);
    return plugin::answering(
        error, [&] { sample.pipeline->paths_.at(field).narrow_to_needs(sample, first, count); });
  };
  dataset_.read(staged);
  for (const auto& [field, numbers] : class_numbers_) {
    numbers.renumber(dense[field], 1);
  }
  for (FieldPath& path : paths_) {
    path.finish(out);
  }
}

void Pipeline::make(stoker_order& order) {
  const std::span<void* const> places(order.dense, paths_.size());
  std::vector<void*> staged(places.begin(), places.end());
  for (std::size_t field = 0; field < paths_.size(); ++field) {
    if (!paths_[field].is_direct()) {
      whole_fields_[field].resize(order.rows * dataset_.info().fields[field].sample_bytes());
      staged[field] = whole_fields_[field].data();
    }
  }
  order.dense = staged.data();
  dataset_.make(order);
  for (const auto& [field, numbers] : class_numbers_) {
    numbers.renumber(staged[field], order.rows);
  }
  std::vector<void*> row_places(paths_.size());
  for (std::size_t field = 0; field < paths_.size(); ++field) {
    for (std::uint64_t row = 0; row < order.rows && !paths_[field].is_direct(); ++row) {
      order.begin_sample(&order, order.indices[row]);
      row_places[field] =
          static_cast<std::byte*>(places[field]) + row * info_.fields[field].sample_bytes();
      stoker_sample out{sizeof(stoker_sample),
                        order.indices[row],
                        order.pass,
                        order.random_keys[row],
                        row_places.data(),
                        nullptr,
                        nullptr};
      paths_[field].transform(
          whole_fields_[field].data() + row * dataset_.info().fields[field].sample_bytes(), out);
    }
  }
}

}  // namespace stoker::data
