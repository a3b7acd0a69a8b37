// What a process prints is stored in its log. The journal says when each piece came, and where the
// log has it.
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
