#include "host/plugin/fields.hpp"

#include <fmt/core.h>

#include <span>

#include "foundation/base/text.hpp"

namespace stoker::plugin {

FieldInfo checked_field(const stoker_field& declared, const Instance& instance) {
  constexpr double largest_sample_bytes = 0x1p36;  // so that a batch's size fits 64 bits
  const stoker_field raw = at_our_size(&declared);
  const std::string name = raw.name != nullptr ? raw.name : "";
  const auto expect = [&](bool holds, std::string_view rule) {
    if (!holds) {
      throw instance.failure(Failure::Kind::input,
                             fmt::format("its field '{}' must {}", name, rule));
    }
  };
  expect(!name.empty(), "have a name of its own");
  expect(raw.dtype.bits > 0 && raw.dtype.bits % 8 == 0 && raw.dtype.lanes == 1,
         "have elements of whole bytes, in one lane");
  expect(raw.ndim >= 0 && raw.ndim <= STOKER_MAX_AXES, "have at most 8 axes");
  expect(raw.layout >= STOKER_DENSE && raw.layout <= STOKER_OPAQUE, "be dense, ragged or opaque");

  FieldInfo field{name,        raw.layout,
                  raw.dtype,   {raw.shape, raw.shape + raw.ndim},
                  raw.classes, raw.source != nullptr ? raw.source : ""};
  auto bytes = static_cast<double>(field.element_bytes());
  for (const std::int64_t extent : field.shape) {
    expect(extent >= 0 || (extent == STOKER_VARYING && raw.layout != STOKER_DENSE),
           "have no negative extent, but STOKER_VARYING if it isn't dense");
    bytes *= static_cast<double>(std::max<std::int64_t>(extent, 1));
  }
  expect(raw.layout == STOKER_DENSE || field.varying_axes() > 0,
         "have a varying axis, or be dense");
  expect(bytes <= largest_sample_bytes, "hold at most 64 GiB in a sample");

  for (const char* each : std::span(raw.names, raw.name_count)) {
    field.names.push_back(escape_invalid_utf8(each));
  }
  expect(field.names.empty() || field.classes == 0 || std::ssize(field.names) == field.classes,
         "name all of its classes, or none");
  field.rate = raw.rate;
  if (raw.layout == STOKER_RAGGED && raw.usual_shape != nullptr) {
    field.usual_shape.assign(raw.usual_shape, raw.usual_shape + raw.ndim);
    expect(field.bytes_for(raw.usual_shape).value_or(UINT64_MAX) <=
               static_cast<std::uint64_t>(largest_sample_bytes),
           "have a usual shape that fits its shape, and 64 GiB");
  }
  return field;
}

}  // namespace stoker::plugin
