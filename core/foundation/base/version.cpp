#include "foundation/base/version.hpp"

namespace stoker {

const char* version() { return STOKER_VERSION; }

}  // namespace stoker
