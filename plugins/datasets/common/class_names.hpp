#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/classes.hpp"

namespace datasets {

struct NamedClasses {
  std::vector<std::string> names;
  std::vector<std::int64_t> numbers;  // each sample's class number
};

// Numbers the classes as `stated` lists them, in any letter case, or else in their sorted order.
NamedClasses number_classes(std::uint64_t samples,
                            const std::function<std::string_view(std::uint64_t)>& class_of,
                            const std::function<std::string(std::uint64_t)>& name_of,
                            const std::vector<std::string>& stated);

}  // namespace datasets
