#pragma once

namespace stoker {

const char* version();

}  // namespace stoker
