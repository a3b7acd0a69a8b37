// The only user of toml++. Dates and times are read as text.
#pragma once

#include <optional>
#include <string>

#include "config/node.hpp"

namespace stoker::config {

// The file is in UTF-8, unless it has a byte order mark, as Windows PowerShell writes one.
Node read_toml_file(const os::Path& path, int layer);

// As a TOML value if it is one, else as a string; either way it remembers the text.
Node read_typed(const std::string& text, const Origin& origin);

// `a.b."c d"`
std::optional<KeyPath> read_key(const std::string& text);

}  // namespace stoker::config
