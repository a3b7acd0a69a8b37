// A process's output is stored in its log. The journal records only when each piece arrived, and
// where it is in the log.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "storage/journal/run_folder.hpp"

namespace stoker::journal {

Value output_record(const std::string& process, std::uint64_t offset, std::string_view text);

// Returns nothing for other records, and for output that the log no longer holds.
std::optional<std::string> output_in(const Value& record, const RunFolder& folder);

}  // namespace stoker::journal
