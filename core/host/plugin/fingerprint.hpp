// A fingerprint is a plugin's own text, and then any number of parts like " +stoker.NAME=VALUE".
// Two fingerprints are compared only in the parts that both have. So a later release can add a
// part, and a part's name can say under which conditions its value repeats.
#pragma once

#include <string>
#include <string_view>

namespace stoker::plugin {

struct Services;

std::string fingerprint_part(std::string_view name, std::string_view value);
std::string without_parts(std::string_view fingerprint);

// Replaces all parts named "file", whose values are paths, by one part for those files.
std::string with_files_summed(std::string_view fingerprint, Services& services);

// With `ignores_times`, a file that is too large to be read may have another modification time.
bool fingerprints_agree(std::string_view before, std::string_view now, bool ignores_times = false);

}  // namespace stoker::plugin
