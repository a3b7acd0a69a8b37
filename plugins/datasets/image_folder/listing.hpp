// Lists the images under a root, in the order of torchvision's ImageFolder.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/fingerprint.hpp"
#include "common/index.hpp"

namespace datasets {

struct ImageListing {
  std::vector<std::string> folders;  // one for each class
  std::vector<std::uint64_t> ends;   // where each folder's images end in `paths`
  TextList paths;                    // relative to the root
  Fingerprint fingerprint;           // of the images' paths and sizes
  std::vector<std::string> foreign;  // images in other formats
};

// With `with_loose_ones`, images directly in the root come last, and belong to no folder.
ImageListing list_images(const std::string& root, bool with_loose_ones,
                         const std::function<void()>& progress);

}  // namespace datasets
