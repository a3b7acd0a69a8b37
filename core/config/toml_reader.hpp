// Only this reader uses toml++. It reads dates and times as text.
#pragma once

#include <optional>
#include <string>

#include "config/node.hpp"

namespace stoker::config {

// Reads UTF-8, unless a byte order mark names another encoding, as in files from PowerShell.
Node read_toml_file(const os::Path& path, int layer);

// Parses text as a TOML value, or else takes it as a string. Unquoted text is kept in `typed`.
Node read_typed(const std::string& text, const Origin& origin);

// Parses a TOML key such as `a.b."c d"`.
std::optional<KeyPath> read_key(const std::string& text);

}  // namespace stoker::config
