#pragma once

#include <vector>

#include "host/plugin/dataset.hpp"

namespace stoker::data {

// Holds one sample as its dataset writes it, outside any batch.
struct LoneSample : stoker_sample {
  const plugin::SetInfo* set;
  std::vector<std::vector<std::byte>> fields;
  std::vector<std::uint64_t> lengths;  // as FieldInfo::length_of counts them
  std::vector<void*> places;

  explicit LoneSample(const plugin::SetInfo& info)
      : stoker_sample{}, set(&info), lengths(info.fields.size()) {
    for (const plugin::FieldInfo& field : info.fields) {
      places.push_back(fields.emplace_back(field.sample_bytes()).data());
    }
    size = sizeof(stoker_sample);
    dense = places.data();
    needed = plugin::needs_all;
    allocate = [](stoker_sample* self, std::size_t field, const std::int64_t* shape, void** data,
                  stoker_error* error) {
      return plugin::answering(error, [&] {
        LoneSample& sample = *static_cast<LoneSample*>(self);
        const plugin::FieldInfo& declared = sample.set->fields.at(field);
        sample.fields[field].resize(declared.checked_bytes(shape));
        sample.lengths[field] = declared.length_of(shape);
        *data = sample.fields[field].data();
      });
    };
  }
};

}  // namespace stoker::data
