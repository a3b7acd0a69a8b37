#include "host/plugin/shapes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stoker/cpp/tensor.hpp>

#include "foundation/base/failure.hpp"
#include "foundation/base/text.hpp"

namespace stoker::plugin {
namespace {

Value fields_as_value(const std::vector<FieldInfo>& fields) {
  Value described = Value::list();
  for (const FieldInfo& field : fields) {
    described.push(Value::table({{"name", field.name},
                                 {"layout", field.layout},
                                 {"code", field.dtype.code},
                                 {"bits", field.dtype.bits},
                                 {"shape", Value::list_of(field.shape)},
                                 {"classes", field.classes},
                                 {"source", field.source},
                                 {"names", Value::list_of(field.names)},
                                 {"rate", field.rate}}));
  }
  return described;
}

std::vector<FieldInfo> fields_from(const Value& list) {
  std::vector<FieldInfo> fields;
  for (const Value& described : list.items()) {
    FieldInfo& field = fields.emplace_back();
    field.name = described["name"].text();
    field.layout = static_cast<stoker_layout>(described["layout"].integer());
    field.dtype = {static_cast<std::uint8_t>(described["code"].count()),
                   static_cast<std::uint8_t>(described["bits"].count()), 1};
    for (const Value& extent : described["shape"].items()) {
      field.shape.push_back(extent.integer());
    }
    field.classes = described["classes"].integer();
    field.source = described["source"].text();
    for (const Value& name : described["names"].items()) {
      field.names.push_back(name.text());
    }
    field.rate = described["rate"].real();
  }
  return fields;
}

}  // namespace

std::uint64_t FieldInfo::sample_bytes() const {
  return layout == STOKER_DENSE ? element_bytes() * element_count(shape) : 0;
}

std::size_t FieldInfo::varying_axes() const {
  return static_cast<std::size_t>(std::ranges::count(shape, STOKER_VARYING));
}

std::vector<std::int64_t> FieldInfo::empty_shape() const {
  std::vector<std::int64_t> extents = shape;
  std::ranges::replace(extents, STOKER_VARYING, 0);
  return extents;
}

std::optional<std::uint64_t> FieldInfo::bytes_for(const std::int64_t* extents) const {
  std::uint64_t bytes = element_bytes();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (extents[axis] < 0 || (shape[axis] != STOKER_VARYING && shape[axis] != extents[axis]) ||
        __builtin_mul_overflow(bytes, extents[axis], &bytes)) {
      return std::nullopt;
    }
  }
  return bytes;
}

std::uint64_t FieldInfo::checked_bytes(const std::int64_t* extents) const {
  if (const std::optional<std::uint64_t> bytes = bytes_for(extents)) {
    return *bytes;
  }
  throw failed(fmt::format("the shape {} doesn't fit the field {}",
                           shape_text({extents, shape.size()}), text()));
}

std::uint64_t FieldInfo::length_of(const std::int64_t* extents) const {
  std::uint64_t length = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    length *= shape[axis] == STOKER_VARYING ? static_cast<std::uint64_t>(extents[axis]) : 1;
  }
  return length;
}

std::string FieldInfo::text() const {
  return fmt::format("{}: {} {}{}{}", name, dtype_text(dtype), shape_text(shape),
                     classes > 0 ? fmt::format(" ({} classes)", classes) : "",
                     layout == STOKER_PADDED ? " (padded)" : "");
}

const FieldInfo* find_field(const std::vector<FieldInfo>& fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &FieldInfo::name);
  return found != fields.end() ? &*found : nullptr;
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

Value SetInfo::contents() const {
  Value listed = Value::list();
  for (const FieldInfo& field : fields) {
    listed.push(Value::table({{"name", escape_invalid_utf8(field.name)},
                              {"dtype", dtype_text(field.dtype)},
                              {"shape", Value::list_of(field.shape)},
                              {"classes", field.classes},
                              {"padded", field.layout == STOKER_PADDED}}));
  }
  return Value::table({{"samples", is_stream ? Value() : Value(samples)},
                       {"split_offset", split_offset},
                       {"fields", listed}});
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
  return Value::table({{"name", name},
                       {"samples", samples},
                       {"batch_size", batch_size},
                       {"fields", fields_as_value(fields)},
                       {"fingerprint", fingerprint},
                       {"is_stream", is_stream},
                       {"shards_itself", shards_itself},
                       {"listed_batches", Value::list_of(listed_batches)},
                       {"order", order},
                       {"all_samples", all_samples},
                       {"measured_field", measured_field},
                       {"split_offset", split_offset},
                       {"overlap", overlap},
                       {"form", static_cast<int>(form)},
                       {"given_fields", fields_as_value(given_fields)}});
}

SetInfo SetInfo::from_value(const Value& value) {
  SetInfo set{value["name"].text(),
              value["samples"].count(),
              value["batch_size"].count(),
              fields_from(value["fields"]),
              value["fingerprint"].text(),
              value["is_stream"].boolean(),
              value["shards_itself"].boolean(),
              {},
              value["order"].text(),
              value["all_samples"].count(),
              fields_from(value["given_fields"]),
              value["measured_field"].text(),
              value["split_offset"].count(),
              value["overlap"].count(),
              static_cast<BatchForm>(value["form"].count())};
  for (const Value& count : value["listed_batches"].items()) {
    set.listed_batches.push_back(count.count());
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

FieldView::FieldView(const FieldInfo& field)
    : names_(field.names.size()),
      raw_{sizeof(stoker_field),
           field.name.c_str(),
           field.layout,
           field.dtype,
           static_cast<std::int32_t>(field.shape.size()),
           field.shape.data(),
           field.classes,
           field.source.empty() ? nullptr : field.source.c_str(),
           names_.size(),
           names_.data(),
           field.rate,
           nullptr} {
  std::ranges::transform(field.names, names_.begin(),
                         [](const std::string& name) { return name.c_str(); });
}

SetView::SetView(SetInfo set) : info_(std::move(set)) {
  for (const FieldInfo& field : info_.fields) {
    pointers_.push_back(fields_.emplace_back(field).raw());
  }
  raw_ = {sizeof(stoker_set),
          info_.name.c_str(),
          info_.is_stream ? STOKER_UNKNOWN_COUNT : info_.samples,
          info_.batch_size,
          pointers_.size(),
          pointers_.data()};
}

RunView::RunView(std::vector<SetInfo> sets, RunLength length, DLDevice device,
                 const config::Settings& settings) {
  for (SetInfo& set : sets) {
    set_pointers_.push_back(sets_.emplace_back(std::move(set)).raw());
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
