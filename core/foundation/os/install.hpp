#pragma once

#include <string>

namespace stoker::os {

// This path runs the same binary again, even if its file has been replaced since.
inline constexpr const char* own_program = "/proc/self/exe";

// Returns the path of a file in this install's lib/stoker.
std::string installed_path(const std::string& name);
// Returns a path under the install prefix, which holds bin, lib and share.
std::string prefix_path(const std::string& name);
// Says where lib/stoker is, in a process whose executable is not Stoker, such as Python.
void set_install_folder(std::string folder);

}  // namespace stoker::os
