#pragma once

#include <cstddef>
#include <string_view>

namespace datasets {

// Copies like memcpy, but with non-temporal stores that bypass the CPU's caches.
void copy_past_caches(std::string_view from, std::byte* to);

// Copies to uncached memory that won't be read soon, by memcpy or copy_past_caches() if faster.
void copy_to_cold(std::string_view from, std::byte* to);

}  // namespace datasets
