// Scans the shards' headers once, and writes the sections that Catalogue reads.
#pragma once

#include <stoker/plugin.hpp>

#include "tar/catalogue.hpp"

namespace datasets {

// `unpacked` has the bytes of each shard that is gzipped.
void scan_shards(const Texts& shards, const std::vector<std::string_view>& unpacked,
                 const stoker::Context& context, IndexWriter& writer);

}  // namespace datasets
