// Durations and sizes, as people write and read them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stoker {

// "500ms", "1.5 h", "1h30m", "2 minutes"; in seconds. Only zero may go without a unit.
std::optional<double> parse_duration(std::string_view text);

// "4096", "64MiB", "1.5 GB"; in bytes. K, M, G and T alone are binary, as for Slurm and Docker.
std::optional<std::uint64_t> parse_size(std::string_view text);

// These read back as the same value.
std::string exact_duration(double seconds);
std::string exact_size(std::uint64_t bytes);

// "3.2s", "4m05s", "2h10m", "3d04h"
std::string rough_duration(double seconds);
// "1.5 GiB"
std::string rough_size(std::uint64_t bytes);
// "950", "12.3k", "4.56M"
std::string rough_count(double count);

}  // namespace stoker
