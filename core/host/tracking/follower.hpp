// A tracker process. It sends the supervisor log records, "url" and "stop", each with a "text", and
// at last "finished", whose "text" says what keeps it from delivering everything, or is empty.
#pragma once

#include "ipc/child.hpp"

namespace stoker::tracking {

void run_tracker(ipc::Child& child);

}  // namespace stoker::tracking
