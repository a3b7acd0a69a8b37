// A tracker process. It sends the supervisor JournalRecord, TrackerUrl and TrackerRequestsStop, and
// finally Finished, whose `reason` says why anything is undelivered, or is empty.
#pragma once

#include "ipc/child.hpp"

namespace stoker::tracking {

void run_tracker(ipc::Child& child);

}  // namespace stoker::tracking
