#pragma once

#include <array>

namespace stoker::syntax {

struct InstalledPart {
  const char* name;
  const char* path;  // under the prefix
};

inline constexpr std::array<InstalledPart, 9> installed_parts{{
    {"prefix", ""},
    {"plugins", "lib/stoker/plugins"},
    {"include", "include"},
    {"cmake", "lib/cmake/stoker"},
    {"pkgconfig", "lib/pkgconfig"},
    {"python", "lib/stoker/python"},
    {"examples", "share/stoker/configs"},
    {"docs", "share/stoker/docs"},
    {"schema", "share/stoker/config.schema.json"},
}};

}  // namespace stoker::syntax
