// The images under a root, in the order of torchvision's ImageFolder.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/fingerprint.hpp"
#include "common/index.hpp"

namespace datasets {

struct ImageListing {
  std::vector<std::string> folders;  // of the classes
  std::vector<std::uint64_t> ends;   // of each one's images
  TextList paths;                    // below the root
  Fingerprint fingerprint;           // of their paths and sizes
  std::vector<std::string> foreign;  // images in other formats
};

// Those that lie in the root itself come last, if they are wanted, and belong to no folder.
ImageListing list_images(const std::string& root, bool with_loose_ones,
                         const std::function<void()>& progress);

}  // namespace datasets
