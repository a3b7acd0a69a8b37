// Where this program and its files are.
#pragma once

#include <string>

namespace stoker::os {

// Runs this same binary again, even if its file has been replaced since.
inline constexpr const char* own_program = "/proc/self/exe";

// Of a file in this install's lib/stoker.
std::string installed_path(const std::string& name);
// Likewise, under the folder that holds bin, lib and share.
std::string prefix_path(const std::string& name);
// For a process whose program is not ours.
void set_install_folder(std::string folder);

}  // namespace stoker::os
