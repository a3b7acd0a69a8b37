#include "images/codecs.hpp"

namespace datasets {

void require_image_codecs() {
  refuse(
      "this Stoker was built without libjpeg-turbo or libpng, which images need; install both (in "
      "Debian: libjpeg-dev and libpng-dev), and build it again");
}

void decode_jpeg(std::string_view /*file*/, Canvas& /*canvas*/) { require_image_codecs(); }
void decode_png(std::string_view /*file*/, Canvas& /*canvas*/) { require_image_codecs(); }

}  // namespace datasets
