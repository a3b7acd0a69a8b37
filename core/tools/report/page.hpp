// Builds the report's HTML file. Users' text appears only in its JSON, which page/ shows as text.
#pragma once

#include <string>
#include <string_view>

#include "foundation/base/value.hpp"

namespace stoker::report {

// Every report begins with this text.
inline constexpr std::string_view page_start = "<!DOCTYPE html>\n<!-- A report of Stoker. -->\n";

// Throws if this build has no chart library.
void require_charts();

std::string page_for(const Value& data);

}  // namespace stoker::report
