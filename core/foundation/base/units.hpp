#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stoker {

// Parses "500ms", "1.5 h", "1h30m" or "2 minutes" to seconds. Only zero may omit the unit.
std::optional<double> parse_duration(std::string_view text);

// Parses "4096", "64MiB" or "1.5 GB" to bytes. K, M, G and T alone are binary, like Slurm's.
std::optional<std::uint64_t> parse_size(std::string_view text);

// These return text that parses back to the same value.
std::string exact_duration(double seconds);
std::string exact_size(std::uint64_t bytes);

// These return rounded text, such as "3.2s", "4m05s" or "3d04h"; "1.5 GiB"; and "950" or "12.3k".
std::string rough_duration(double seconds);
std::string rough_size(std::uint64_t bytes);
std::string rough_count(double count);

}  // namespace stoker
