// A cell's numbers, whatever their type.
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

// Each after a comma, with the fewest digits that read back as the same number.
void append_numbers(std::string& text, const Cell& cell);

// Text as it is, and numbers as JSON's nested lists.
std::string cell_text(const Cell& cell);

}  // namespace stoker::outputs
