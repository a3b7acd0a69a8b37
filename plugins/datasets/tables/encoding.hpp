#pragma once

#include <string>
#include <string_view>

namespace datasets {

// Returns a text file as UTF-8, without a byte order mark. That mark decides the encoding if there
// is one, and otherwise "auto" means UTF-8. A converted copy goes into `room`.
std::string_view as_utf8(std::string_view file, const std::string& encoding, std::string& room);

// Gives the same text for spellings that differ only in letter case or in their Unicode form.
std::string case_folded(std::string_view text);

}  // namespace datasets
