#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stoker/cpp/tensor.hpp>
#include <string>
#include <string_view>

namespace datasets {

struct ElementType {
  DLDataType dtype{};
  bool is_swapped = false;  // not in this machine's byte order
  // NumPy's strings have no dtype. These are the bytes in one string and in one character.
  std::size_t text_bytes = 0;
  std::size_t letter_bytes = 0;

  std::size_t bytes() const { return letter_bytes > 0 ? text_bytes : dtype.bits / 8U; }
  bool is_integer() const {
    return letter_bytes == 0 && (dtype.code == kDLInt || dtype.code == kDLUInt);
  }
};

struct ArrayHeader {
  ElementType type;
  stoker::Shape shape;
  bool is_fortran;
  std::size_t bytes;

  // Returns the size of the whole file. The result saturates instead of overflowing.
  std::uint64_t file_bytes() const;
};

// A view of an array in a file. Axis 0 counts its rows.
class Array {
 public:
  // Throws unless the size of `elements` matches the shape.
  Array(ElementType type, stoker::Shape shape, bool is_fortran, std::string_view elements);

  const ElementType& type() const { return type_; }
  const stoker::Shape& shape() const { return shape_; }
  bool is_fortran() const { return is_fortran_; }
  std::string_view elements() const { return elements_; }
  std::uint64_t rows() const {
    return shape_.empty() ? 1 : static_cast<std::uint64_t>(shape_.front());
  }
  std::size_t row_bytes() const { return row_bytes_; }

  // Copies a row in C order and native byte order. `is_cold` says that `to` is in no CPU cache.
  void copy_row(std::uint64_t row, std::byte* to, bool is_cold = false) const;

  // `element` is an index into the elements in their stored order.
  std::int64_t integer_at(std::uint64_t element) const;
  std::string text_at(std::uint64_t element) const;

 private:
  void gather_fortran_row(std::uint64_t row, std::byte* to) const;

  ElementType type_;
  stoker::Shape shape_;
  bool is_fortran_;
  std::string_view elements_;
  std::size_t row_bytes_ = 0;
};

}  // namespace datasets
