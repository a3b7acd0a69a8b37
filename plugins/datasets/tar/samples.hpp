// WebDataset's convention: neighbouring files whose paths agree up to the first dot of their names
// make a sample, and the rest of a name says what the file is.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace datasets {

struct SampleFile {
  std::string ending;  // in lower case, as "seg.png"
  std::string_view content;
};

using VisitSample = std::function<void(std::string_view key, const std::vector<SampleFile>& files)>;

void walk_samples(std::string_view shard, const VisitSample& visit);

}  // namespace datasets
