#include "data/labels.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace stoker::data {
namespace {

// Somewhere for a sample to go.
struct LoneSample : stoker_sample {
  const plugin::SetInfo* set;
  std::vector<std::vector<std::byte>> fields;
  std::vector<void*> places;

  explicit LoneSample(const plugin::SetInfo& info) : stoker_sample{}, set(&info) {
    for (const plugin::FieldInfo& field : info.fields) {
      places.push_back(fields.emplace_back(field.sample_bytes()).data());
    }
    size = sizeof(stoker_sample);
    dense = places.data();
    allocate = [](stoker_sample* self, std::size_t field, const std::int64_t* shape, void** data,
                  stoker_error* error) {
      return plugin::answering(error, [&] {
        LoneSample& sample = *static_cast<LoneSample*>(self);
        const plugin::FieldInfo& declared = sample.set->fields.at(field);
        std::size_t bytes = declared.element_bytes();
        for (const std::int64_t extent : std::span(shape, declared.shape.size())) {
          bytes *= static_cast<std::size_t>(extent);
        }
        sample.fields[field].resize(bytes);
        *data = sample.fields[field].data();
      });
    };
  }
};

std::size_t label_field_of(const plugin::Dataset& dataset) {
  const std::vector<plugin::FieldInfo>& fields = dataset.info().fields;
  auto found = std::ranges::find(fields, "y", &plugin::FieldInfo::name);
  if (found == fields.end()) {
    found = std::ranges::find_if(fields, [](const auto& field) { return field.classes > 0; });
  }
  if (found == fields.end() || dataset.makes_batches() ||
      found->sample_bytes() != found->element_bytes() ||
      (found->dtype.code != kDLInt && found->dtype.code != kDLUInt) || found->dtype.bits > 64) {
    throw dataset.instance().failure(
        Failure::Kind::input,
        fmt::format("data.class_weights needs one whole number in a field y, but it has {}",
                    dataset.info().text()));
  }
  return static_cast<std::size_t>(found - fields.begin());
}

std::int64_t integer_in(const std::vector<std::byte>& bytes, DLDataType dtype) {
  const bool is_negative = dtype.code == kDLInt && bytes.back() >= std::byte{0x80};
  std::int64_t number = is_negative ? -1 : 0;
  std::memcpy(&number, bytes.data(), bytes.size());
  return number;
}

}  // namespace

std::vector<std::int64_t> labels_of(plugin::Dataset& dataset, const config::Settings& settings,
                                    link::Post& post) {
  std::vector<std::int64_t> labels(dataset.info().samples, no_class);
  if (dataset.write_labels(labels)) {
    return labels;
  }
  const std::size_t field = label_field_of(dataset);
  LoneSample sample(dataset.info());
  for (; sample.index < labels.size(); ++sample.index) {
    post.advance();
    sample.random_key = stoker_random_derive(settings.seed, sample.index);
    try {
      dataset.read(sample);
      labels[sample.index] = integer_in(sample.fields[field], dataset.info().fields[field].dtype);
    } catch (const plugin::PluginFailure& failure) {
      if (settings.max_skipped_samples == 0 || failure.kind() == Failure::Kind::transient) {
        throw plugin::PluginFailure(
            failure.kind(),
            fmt::format("cannot read the label of sample {} in {}", sample.index, failure.what()),
            failure.table(), "");
      }
    }
  }
  return labels;
}

}  // namespace stoker::data
