#include "data/order/labels.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "data/order/lone_sample.hpp"
#include "data/order/selection.hpp"

namespace stoker::data {
namespace {

std::size_t label_field_of(const plugin::Dataset& dataset) {
  const std::vector<plugin::FieldInfo>& fields = dataset.info().fields;
  auto found = std::ranges::find(fields, "y", &plugin::FieldInfo::name);
  if (found == fields.end()) {
    found = std::ranges::find_if(fields, [](const auto& field) { return field.classes > 0; });
  }
  if (found == fields.end() || dataset.info().form != plugin::BatchForm::rows ||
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
                                    ipc::ThreadStatus& thread_status) {
  std::vector<std::int64_t> labels(dataset.info().samples, no_class);
  const Selection selection(settings, 0, dataset.info());
  if (dataset.write_labels(labels)) {
    for (std::uint64_t index = 0; index < labels.size(); ++index) {
      labels[index] = selection.contains(index) ? labels[index] : no_class;
    }
    return labels;
  }
  const std::size_t field = label_field_of(dataset);
  LoneSample sample(dataset.info());
  for (std::uint64_t place = 0; place < selection.size(); ++place) {
    sample.index = selection(place);
    thread_status.advance();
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
