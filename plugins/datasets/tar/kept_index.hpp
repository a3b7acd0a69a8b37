// Stores an index for later runs. The file holds "stoker tar index 1\n", a signature of the inputs
// and a checksum, each as 16 hexadecimal digits, and then the sections. It is only a cache: an
// index that doesn't match is built again.
#pragma once

#include <functional>
#include <string>

#include "common/index.hpp"

namespace datasets {

// Fills `writer` from the file if that is intact and has this signature. Otherwise calls `build`,
// and stores its result. Throws if the file is not an index, so that it is never overwritten.
void load_or_build_index(const std::string& path, const std::string& signature,
                         const stoker::Host& host, IndexWriter& writer,
                         const std::function<void()>& build);

}  // namespace datasets
