// Visits the values of a JSON text one by one, so that a large file needs no tree in memory.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace datasets {

// The keys that lead to a value. An array's item has the key "".
using JsonPath = std::span<const std::string>;

struct JsonVisitor {
  // Numbers and booleans come as text, and null as "".
  std::function<void(JsonPath path, std::string_view text)> on_value;
  std::function<void(JsonPath path)> on_object_end;
};

// `first_line` is the number of the text's first line in its file.
void walk_json(std::string_view text, const JsonVisitor& visitor, std::size_t first_line = 1);

bool is_whole_json(std::string_view text);

}  // namespace datasets
