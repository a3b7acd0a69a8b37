#pragma once

#include <map>
#include <string>
#include <string_view>

namespace clearml {

// Returns a HOCON file's plain values by dotted key; later values win. It skips lists and includes,
// and replaces ${NAME} with a key's or else a variable's value. No text is an error.
std::map<std::string, std::string> read_hocon(std::string_view text);

}  // namespace clearml
