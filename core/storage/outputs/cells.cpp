#include "storage/outputs/cells.hpp"

#include <fmt/core.h>

#include "foundation/base/json.hpp"

namespace stoker::outputs {

void append_numbers(std::string& text, const Cell& cell) {
  for_each_element(cell, [&]<class T>(T element) {
    if (std::isfinite(as_double(element))) {
      fmt::format_to(std::back_inserter(text), ",{}",
                     static_cast<std::conditional_t<std::is_arithmetic_v<T>, T, float>>(element));
    } else {
      text += "," + number_text(as_double(element));
    }
  });
}

std::string cell_text(const Cell& cell) {
  if (!cell.dtype) {
    return std::string(cell.bytes);
  }
  std::string items;
  if (cell.shape.empty()) {
    append_numbers(items, cell);
    return items.substr(1);
  }
  const auto count = static_cast<std::size_t>(cell.shape.front());
  for (std::size_t at = 0; at < count; ++at) {
    const std::size_t bytes = cell.bytes.size() / count;
    items += (at > 0 ? ", " : "") +
             cell_text({cell.dtype, cell.shape.subspan(1), cell.bytes.substr(at * bytes, bytes)});
  }
  return "[" + items + "]";
}

}  // namespace stoker::outputs
