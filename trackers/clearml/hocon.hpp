#pragma once

#include <map>
#include <string>
#include <string_view>

namespace clearml {

// The plain values of a HOCON file, by dotted key; later ones win. Lists and includes are passed
// over, and ${NAME} is a key or else a variable. It takes any text.
std::map<std::string, std::string> read_hocon(std::string_view text);

}  // namespace clearml
