#include "tools/plugin_test/checks/samples.hpp"

#include <algorithm>

#include "foundation/base/checksum.hpp"
#include "host/plugin/dataset.hpp"
#include "host/plugin/fingerprint.hpp"
#include "tools/plugin_test/checks/transforms.hpp"

namespace stoker::plugin_test {
namespace {

// Picks the first and last samples, which show off-by-one errors, some others, and two in pass 1.
std::vector<Case> cases_for(const plugin::SetInfo& set, std::uint64_t key) {
  constexpr std::uint64_t most_bytes = 64U << 20U;
  std::uint64_t sample_bytes = 1;
  for (const plugin::FieldInfo& field : set.fields) {
    sample_bytes += field.sample_bytes();
  }
  const std::uint64_t count =
      std::min(set.samples, std::clamp<std::uint64_t>(most_bytes / sample_bytes, 4, 30));
  std::vector<Case> cases;
  const auto add = [&](std::uint64_t index, std::uint64_t pass) {
    cases.push_back({index, pass, stoker_random_derive(stoker_random_derive(key, pass), index)});
  };
  for (std::uint64_t at = 0; at < count; ++at) {
    const std::uint64_t stride = set.is_stream ? 1 : set.samples / count;
    const std::uint64_t within = at == 0 ? 0 : stoker_random_at(key, at) % stride;
    add(at + 1 == count && !set.is_stream ? set.samples - 1 : at * stride + within, 0);
  }
  for (std::size_t at = 0; set.name == "train" && at < std::min<std::uint64_t>(count, 2); ++at) {
    add(cases[at].index, 1);
  }
  return cases;
}

std::vector<void*> dense_places(const plugin::SetInfo& set, CheckedBuffers& buffers) {
  std::vector<void*> places;
  places.reserve(set.fields.size());
  for (const plugin::FieldInfo& field : set.fields) {
    places.push_back(field.layout == STOKER_DENSE
                         ? buffers.place(places.size(), field, field.shape.data())
                         : nullptr);
  }
  return places;
}

bool read_into(CheckedBuffers& buffers, plugin::Dataset& dataset, const Case& which) {
  const plugin::SetInfo& set = dataset.info();
  const std::vector<void*> places = dense_places(set, buffers);
  struct Checked : stoker_sample {
    CheckedBuffers* buffers;
    const plugin::SetInfo* set;
  } sample{{sizeof(stoker_sample), which.index, which.pass, which.random_key, places.data(),
            nullptr, plugin::needs_all},
           &buffers,
           &set};
  sample.allocate = [](stoker_sample* self, std::size_t field, const std::int64_t* shape,
                       void** data, stoker_error* error) {
    const Checked& own = *static_cast<Checked*>(self);
    return plugin::answering(
        error, [&] { *data = own.buffers->place(field, own.set->fields.at(field), shape); });
  };
  dataset.read(sample);
  for (std::size_t field = 0; field < set.fields.size(); ++field) {
    if (!buffers.has(field)) {
      buffers.place(field, set.fields[field], set.fields[field].empty_shape().data());
    }
  }
  return true;
}

// Reads a sample as a batch of one row. A packed batch has two buffers: its tensors and its layout.
bool make_into(CheckedBuffers& buffers, plugin::Dataset& dataset, const Case& which,
               const stoker_run* run) {
  const std::vector<void*> places = dense_places(dataset.info(), buffers);
  const stoker_clock clock{sizeof(stoker_clock), 1, which.pass + 1};
  struct Checked : stoker_order {
    CheckedBuffers* buffers;
  } order{{.size = sizeof(stoker_order),
           .pass = which.pass,
           .rows = 1,
           .indices = &which.index,
           .random_keys = &which.random_key,
           .batch_key = ~which.random_key,
           .pass_key = which.pass,
           .micro_batches = 1,
           .begin_sample = [](stoker_order* /*self*/, std::uint64_t /*index*/) { return 1; },
           .dense = places.data(),
           .pack = nullptr,
           .shard = 0,
           .shards = 1,
           .state = "",
           .state_bytes = 0,
           .keep_state = [](stoker_order* /*self*/, const void* /*state*/, std::size_t /*n*/) {},
           .clock = dataset.info().is_stream ? nullptr : &clock,
           .run = run},
          &buffers};
  order.pack = [](stoker_order* self, const void* layout, std::size_t layout_bytes,
                  std::size_t bytes, void** data, stoker_error* error) {
    return plugin::answering(error, [&] {
      CheckedBuffers& room = *static_cast<Checked*>(self)->buffers;
      *data = room.place(0, {}, bytes);
      std::copy_n(static_cast<const char*>(layout), layout_bytes,
                  static_cast<char*>(room.place(1, {}, layout_bytes)));
    });
  };
  dataset.make(order);
  return order.rows > 0;
}

void report_description(plugin::Dataset& dataset, const Setting& setting) {
  const std::string& table = dataset.instance().table();
  report_checksum(setting, table, "its size or one of its fields", "",
                  checksum(dataset.info().text()));
  // The other parts come from samples, whose own check names the field that differs.
  report_checksum(setting, table, "its fingerprint", "",
                  checksum(plugin::without_parts(dataset.fingerprint())));
  if (const auto listing = dataset.list(0, [](std::uint64_t /*index*/) { return true; })) {
    report_checksum(setting, table, "its order of samples", "", listing->checksum);
  }
}

}  // namespace

void try_set(const data::Plan& plan, std::size_t set, const Setting& setting,
             const std::function<void(const std::string& table)>& begin) {
  const config::SetSettings& own = plan.settings.sets[set];
  const plugin::RunView run = plan.view(setting.services->device);
  begin(own.use.table);
  plugin::Dataset dataset(plan.settings, own, *setting.services,
                          set == 0 ? nullptr : &plan.sets.front());
  const plugin::SetInfo& info = dataset.info();
  report_description(dataset, setting);

  Writer writer{own.use.table,
                {},
                [&](const Case& which, CheckedBuffers& buffers) {
                  return info.form != plugin::BatchForm::rows
                             ? make_into(buffers, dataset, which, run.raw())
                             : read_into(buffers, dataset, which);
                },
                info.form == plugin::BatchForm::packed};
  for (const plugin::FieldInfo& field : info.fields) {
    writer.fields.push_back(field.name);
  }
  if (info.form == plugin::BatchForm::packed) {
    writer.fields = {"of tensors", "of other values"};
  }
  std::vector<Case> cases = cases_for(info, plugin::stream_key(plan.settings.seed, own.name));
  if (setting.is_second) {
    std::ranges::reverse(cases);
  }
  const std::vector<Case> samples = examine(writer, cases, setting);

  for (std::size_t number = 0; number < info.fields.size(); ++number) {
    FieldCases field{info.fields[number], {}};
    for (const Case& sample : samples) {
      field.cases.push_back({sample.index, sample.pass, sample.random_key, {sample.input[number]}});
    }
    for (const config::TransformSettings& transform : own.transforms) {
      if (std::ranges::count(transform.fields, field.info.name) > 0) {
        begin(transform.use.table);
        field = try_transform(transform, field, setting);
      }
    }
  }
}

}  // namespace stoker::plugin_test
