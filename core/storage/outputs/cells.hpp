// Calls `visit` with each of a cell's numbers, in the cell's own element type.
#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <stoker/cpp/elements.hpp>
#include <string>

#include "storage/outputs/spool.hpp"

namespace stoker::outputs {

template <class Visit>
void for_each_element(const Cell& cell, Visit visit) {
  visit_dtype(cell.dtype.value(), [&]<class T>(std::type_identity<T> /*type*/) {
    std::array<char, sizeof(T)> aligned{};
    for (std::size_t at = 0; at < cell.bytes.size(); at += sizeof(T)) {
      std::memcpy(aligned.data(), cell.bytes.data() + at, sizeof(T));
      visit(std::bit_cast<T>(aligned));
    }
  });
}

// Appends each number after a comma, with the fewest digits that parse to the same number.
void append_numbers(std::string& text, const Cell& cell);

// Returns a text cell unchanged, and a numeric cell as nested JSON lists.
std::string cell_text(const Cell& cell);

}  // namespace stoker::outputs
