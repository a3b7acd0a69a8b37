// Each parser, put to any bytes. It may refuse them; what it accepts must be consistent, and is
// read in full. libFuzzer and the seeded tests share these.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace fuzz {

using Target = void (*)(std::string_view input);

const std::map<std::string, Target>& targets();

// False if the input is refused. Anything else that is thrown is a finding.
bool accepts(Target target, std::string_view input);

}  // namespace fuzz
