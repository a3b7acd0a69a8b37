#include "plugin/shapes.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace stoker::plugin {
namespace {

std::string dtype_text(DLDataType dtype) {
  switch (dtype.code) {
    case kDLInt: return fmt::format("int{}", dtype.bits);
    case kDLUInt: return fmt::format("uint{}", dtype.bits);
    case kDLFloat: return fmt::format("float{}", dtype.bits);
    case kDLBfloat: return fmt::format("bfloat{}", dtype.bits);
    default: return fmt::format("type {} of {} bits", dtype.code, dtype.bits);
  }
}

}  // namespace

std::uint64_t FieldInfo::sample_bytes() const {
  std::uint64_t bytes = layout == STOKER_DENSE ? element_bytes() : 0;
  for (const std::int64_t extent : shape) {
    bytes *= static_cast<std::uint64_t>(extent);
  }
  return bytes;
}

std::string FieldInfo::text() const {
  std::vector<std::string> extents;
  extents.reserve(shape.size());
  for (const std::int64_t extent : shape) {
    extents.push_back(extent == STOKER_VARYING ? "?" : std::to_string(extent));
  }
  return fmt::format("{}: {} [{}]{}", name, dtype_text(dtype), join(extents, ", "),
                     classes > 0 ? fmt::format(" ({} classes)", classes) : "");
}

std::string SetInfo::text() const {
  std::vector<std::string> parts;
  parts.reserve(fields.size());
  for (const FieldInfo& field : fields) {
    parts.push_back(field.text());
  }
  const std::string extent = is_stream ? "a stream of samples" : counted(samples, "sample");
  return parts.empty() ? extent : fmt::format("{} of {}", extent, join(parts, ", "));
}

std::vector<std::string> SetInfo::sources() const {
  std::vector<std::string> files;
  for (const FieldInfo& field : fields) {
    if (!field.source.empty() && std::count(files.begin(), files.end(), field.source) == 0) {
      files.push_back(field.source);
    }
  }
  return files;
}

Value SetInfo::to_value() const {
  Value described = Value::list();
  for (const FieldInfo& field : fields) {
    described.push(Value::table({{"name", field.name},
                                 {"layout", field.layout},
                                 {"code", field.dtype.code},
                                 {"bits", field.dtype.bits},
                                 {"shape", Value::list_of(field.shape)},
                                 {"classes", field.classes},
                                 {"source", field.source}}));
  }
  return Value::table({{"name", name},
                       {"samples", samples},
                       {"batch_size", batch_size},
                       {"fields", described},
                       {"fingerprint", fingerprint},
                       {"is_stream", is_stream},
                       {"shards_itself", shards_itself},
                       {"listed_batches", Value::list_of(listed_batches)},
                       {"order", order}});
}

SetInfo SetInfo::from_value(const Value& value) {
  SetInfo set{value["name"].text(),
              value["samples"].count(),
              value["batch_size"].count(),
              {},
              value["fingerprint"].text(),
              value["is_stream"].boolean(),
              value["shards_itself"].boolean(),
              {},
              value["order"].text()};
  for (const Value& count : value["listed_batches"].items()) {
    set.listed_batches.push_back(count.count());
  }
  for (const Value& described : value["fields"].items()) {
    FieldInfo& field = set.fields.emplace_back();
    field.name = described["name"].text();
    field.layout = static_cast<stoker_layout>(described["layout"].integer());
    field.dtype = {static_cast<std::uint8_t>(described["code"].count()),
                   static_cast<std::uint8_t>(described["bits"].count()), 1};
    for (const Value& extent : described["shape"].items()) {
      field.shape.push_back(extent.integer());
    }
    field.classes = described["classes"].integer();
    field.source = described["source"].text();
  }
  return set;
}

std::vector<SetInfo> sets_from(const Value& list) {
  std::vector<SetInfo> sets;
  for (const Value& set : list.items()) {
    sets.push_back(SetInfo::from_value(set));
  }
  return sets;
}

DLDeviceType device_type_of(const std::string& kind) {
  if (kind == "cuda") {
    return kDLCUDA;
  }
  return kind == "simulated" ? kDLExtDev : kDLCPU;
}

RunView::RunView(std::vector<SetInfo> sets, RunLength length, DLDevice device,
                 const config::Settings& settings)
    : infos_(std::move(sets)) {
  for (const SetInfo& set : infos_) {
    std::vector<const stoker_field*>& pointers = field_pointers_.emplace_back();
    for (const FieldInfo& field : set.fields) {
      fields_.push_back({sizeof(stoker_field), field.name.c_str(), field.layout, field.dtype,
                         static_cast<std::int32_t>(field.shape.size()), field.shape.data(),
                         field.classes, field.source.empty() ? nullptr : field.source.c_str()});
      pointers.push_back(&fields_.back());
    }
    sets_.push_back({sizeof(stoker_set), set.name.c_str(),
                     set.is_stream ? STOKER_UNKNOWN_COUNT : set.samples, set.batch_size,
                     pointers.size(), pointers.data()});
    set_pointers_.push_back(&sets_.back());
  }
  const auto known = [](std::uint64_t steps) { return steps > 0 ? steps : STOKER_UNKNOWN_COUNT; };
  run_ = {sizeof(stoker_run),
          known(length.steps),
          known(length.steps_per_epoch),
          set_pointers_.size(),
          set_pointers_.data(),
          device,
          settings.micro_batches,
          settings.max_skipped_steps > 0 ? 1 : 0,
          known(length.epochs)};
}

}  // namespace stoker::plugin
