#pragma once

#include <cstddef>
#include <string_view>

namespace datasets {

// As memcpy, but what it writes stays in no cache.
void copy_past_caches(std::string_view from, std::byte* to);

// The faster of the two, to memory that is in no cache and won't be read soon.
void copy_to_cold(std::string_view from, std::byte* to);

}  // namespace datasets
