#include "inputs.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kernels.hpp"

namespace mlp {
namespace {

// Calls `visit` with a typed pointer to the data. Returns false if the type is not in `Types`.
template <class... Types, class Visit>
bool visit_as(const DLTensor& tensor, Visit visit) {
  return ((stoker::same_dtype(tensor.dtype, stoker::dtype_of<Types>) &&
           (visit(static_cast<const Types*>(tensor.data)), true)) ||
          ...);
}

template <class Visit>
bool visit_numbers(const DLTensor& tensor, Visit visit) {
  return visit_as<float, double, std::uint8_t, std::int8_t, std::uint16_t, std::int16_t,
                  std::uint32_t, std::int32_t, std::uint64_t, std::int64_t>(tensor, visit);
}

}  // namespace

bool can_convert(DLDataType dtype) {
  DLTensor tensor{};
  tensor.dtype = dtype;
  return visit_numbers(tensor, [](const auto* /*values*/) {});
}

void convert_rows(const DLTensor& tensor, Range rows, bool scale, float* out) {
  const std::size_t width = stoker::element_count(stoker::shape_of(tensor).subspan(1));
  if (scale && stoker::same_dtype(tensor.dtype, stoker::u8)) {
    scale_bytes(static_cast<const std::uint8_t*>(tensor.data) + rows.first * width, out,
                rows.count * width);
    return;
  }
  visit_numbers(tensor, [&](const auto* values) {
    std::transform(values + rows.first * width, values + (rows.first + rows.count) * width, out,
                   [](auto value) { return static_cast<float>(value); });
  });
}

void read_labels(const stoker::Batch& batch, std::size_t classes, std::span<std::int64_t> labels) {
  DLTensor y = batch.column("y").tensor();
  y.data = const_cast<void*>(batch.column("y").host_data());
  visit_numbers(y, [&](const auto* values) {
    for (std::size_t row = 0; row < batch.rows(); ++row) {
      const auto label = static_cast<double>(values[row]);
      if (label < 0 || label >= static_cast<double>(classes)) {
        throw stoker::BadInput(fmt::format(
            "sample {} has the label {} in {}, which is out of range: the model has the classes 0 "
            "to {}; "
            "fix the data, or raise model.outputs",
            batch.indices()[row], label,
            field_text(batch.set(), *stoker::find_field(batch.set(), "y")), classes - 1));
      }
      labels[row] = static_cast<std::int64_t>(label);
    }
  });
}

std::string field_text(const stoker_set& set, const stoker_field& field) {
  return fmt::format("the field {} of data.{}{}", field.name, set.name,
                     field.source != nullptr ? fmt::format(" ({})", field.source) : "");
}

}  // namespace mlp
