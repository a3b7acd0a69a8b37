// A tracker process. It sends the supervisor log records, "url" and "stop", each with a "text", and
// at last "finished", whose "text" says what keeps it from delivering everything, or is empty.
#pragma once

#include "link/child.hpp"

namespace stoker::track {

void run_tracker(link::Child& child);

}  // namespace stoker::track
