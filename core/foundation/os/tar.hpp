// Every process links this. libarchive 3.6 would bring eight more libraries, and add a millisecond
// to each start.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace stoker::os {

// Returns one file in GNU tar's format, without the end-of-archive blocks, so that more can follow.
std::string tar_entry(std::string_view name, std::string_view content);

struct TarContents {
  // If several entries have one name, the first counts. The views point into the archive.
  std::map<std::string, std::string_view> files;
  // Reading ends at the first entry that is unfinished or damaged.
  std::size_t whole_bytes = 0;
};

TarContents read_tar(std::string_view archive);

}  // namespace stoker::os
