#pragma once

#include <cstddef>
#include <string_view>

namespace datasets {

// As memcpy, to memory that is in no cache and won't be read soon.
void copy_to_cold(std::string_view from, std::byte* to);

}  // namespace datasets
