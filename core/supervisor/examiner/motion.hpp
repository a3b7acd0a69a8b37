// Tells a process that works from one that is blocked, sleeps in a loop, or spins.
//
// A foreground thread moves if its Python stack changes, if it reads or writes, or if it wakes from
// anything but a sleep. Other threads, such as a tracker's heartbeat, count only if they work hard.
// A thread that uses the CPU moves unless its registers repeat, or it is inside the GPU's driver.
#pragma once

#include "ipc/examination.hpp"

namespace stoker::examiner {

void report_motion(const ipc::ExaminerJob& job, const ipc::SharedBoard& board);

}  // namespace stoker::examiner
