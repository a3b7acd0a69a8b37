#include "storage/outputs/npy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "foundation/base/checksum.hpp"
#include "foundation/base/text.hpp"
#include "storage/outputs/cells.hpp"

namespace stoker::outputs {
namespace {

std::string npy_header(const std::string& type, const Shape& shape) {
  constexpr std::string_view magic("\x93NUMPY\1\0", 8);
  constexpr std::size_t alignment = 64;
  std::string text = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({},)}}", type,
                                 fmt::join(shape, ","));
  const std::size_t before = magic.size() + sizeof(std::uint16_t);
  text.resize(os::round_up(before + text.size() + 1, alignment) - before, ' ');
  text.back() = '\n';
  const auto length = static_cast<std::uint16_t>(text.size());
  return fmt::format("{}{}{}", magic, bytes_of(std::span(&length, 1)), text);
}

std::string npy_type(DLDataType dtype) {
  const std::string bytes = std::to_string(dtype.bits / 8);
  switch (dtype.code) {
    case kDLInt: return "i" + bytes;
    case kDLUInt: return "u" + bytes;
    case kDLFloat: return "f" + bytes;
    default: return "b1";
  }
}

std::u32string code_points(const Cell& cell) {
  std::u32string points;
  for (const char letter : escape_invalid_utf8(cell_text(cell))) {
    const auto byte = static_cast<unsigned char>(letter);
    const int leading_ones = std::countl_one(byte);
    if (leading_ones == 1) {
      points.back() = points.back() << 6U | (byte & 0x3FU);
    } else {
      points += static_cast<char32_t>(byte & 0x7FU >> static_cast<unsigned>(leading_ones));
    }
  }
  return points;
}

class NpyColumn {
 public:
  NpyColumn(const Predictions& predictions, std::size_t output)
      : predictions_(&predictions), output_(output) {
    for_each_cell([&](const Cell& cell) {
      has_text_ = has_text_ || !cell.dtype;
      most_axes_ = std::max(most_axes_, cell.shape.size());
      elements_ += static_cast<std::int64_t>(element_count(cell.shape));
    });
  }

  bool is_ragged() const { return !has_text_ && !predictions_->has_one_shape(output_); }
  void write(const Sink& sink) const { has_text_ ? write_texts(sink) : write_numbers(sink); }

  void write_shapes(const Sink& sink) const {
    sink(npy_header("i8", {rows(), static_cast<std::int64_t>(most_axes_)}));
    for_each_cell([&](const Cell& cell) {
      Shape shape(most_axes_ - cell.shape.size(), 1);
      shape.insert(shape.end(), cell.shape.begin(), cell.shape.end());
      sink(bytes_of(std::span(shape)));
    });
  }

 private:
  std::int64_t rows() const { return static_cast<std::int64_t>(predictions_->size()); }

  void for_each_cell(const std::function<void(const Cell&)>& visit) const {
    for (std::size_t row = 0; row < predictions_->size(); ++row) {
      visit(predictions_->cell(row, output_));
    }
  }

  void write_texts(const Sink& sink) const {
    std::size_t width = 1;
    for_each_cell([&](const Cell& cell) { width = std::max(width, code_points(cell).size()); });
    sink(npy_header("U" + std::to_string(width), {rows()}));
    for_each_cell([&](const Cell& cell) {
      std::u32string points = code_points(cell);
      points.resize(width);
      sink(bytes_of(std::span(points)));
    });
  }

  void write_numbers(const Sink& sink) const {
    const Cell first = predictions_->cell(0, output_);
    // NumPy has no bfloat16.
    const bool widens =
        !predictions_->has_one_type(output_) || same_dtype(first.dtype.value(), bf16);
    Shape shape{rows()};
    shape.insert(shape.end(), first.shape.begin(), first.shape.end());
    sink(npy_header(npy_type(widens ? f64 : first.dtype.value()),
                    is_ragged() ? Shape{elements_} : shape));
    for_each_cell([&](const Cell& cell) {
      std::vector<double> wide;
      if (widens) {
        for_each_element(cell, [&](auto element) { wide.push_back(as_double(element)); });
      }
      sink(widens ? bytes_of(std::span(wide)) : cell.bytes);
    });
  }

  const Predictions* predictions_;
  std::size_t output_;
  bool has_text_ = false;
  std::size_t most_axes_ = 0;
  std::int64_t elements_ = 0;
};

}  // namespace

std::vector<NpyFile> npy_files(const Predictions& predictions) {
  std::vector<NpyFile> files;
  std::set<std::string> taken{".index", ".shapes"};
  for (std::size_t output = 0; output < predictions.names().size(); ++output) {
    const NpyColumn column(predictions, output);
    std::string suffix = output == 0 ? "" : "." + as_plain_name(predictions.names()[output]);
    while (!taken.insert(suffix).second) {
      suffix += '_';
    }
    files.push_back({suffix, [column](const Sink& sink) { column.write(sink); }});
    if (column.is_ragged()) {
      files.push_back(
          {suffix + ".shapes", [column](const Sink& sink) { column.write_shapes(sink); }});
    }
  }
  std::vector<std::uint64_t> indices(predictions.size());
  bool is_complete = true;
  for (std::size_t row = 0; row < indices.size(); ++row) {
    indices[row] = predictions.index(row);
    is_complete = is_complete && indices[row] == row;
  }
  if (!is_complete) {
    files.push_back({".index", [indices = std::move(indices)](const Sink& sink) {
                       sink(npy_header("i8", {std::ssize(indices)}));
                       sink(bytes_of(std::span(indices)));
                     }});
  }
  return files;
}

}  // namespace stoker::outputs
