// A tracker process. It sends the supervisor JournalRecord, TrackerUrl and TrackerRequestsStop, and
// finally Undelivered.
#pragma once

#include "ipc/child.hpp"

namespace stoker::tracking {

void run_tracker(ipc::Child& child);

}  // namespace stoker::tracking
