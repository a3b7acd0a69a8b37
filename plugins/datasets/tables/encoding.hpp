#pragma once

#include <string>
#include <string_view>

namespace datasets {

// A text file as UTF-8, without a byte order mark. With "auto", that mark decides; else it is UTF-8
// if it can be, or Windows-1252, as Excel writes. A converted copy goes into `room`.
std::string_view as_utf8(std::string_view file, const std::string& encoding, std::string& room);

}  // namespace datasets
