// The keeper is the process that the user started. It passes signals down and the exit status up,
// and it watches the supervisor. The two are both subreapers, in different process groups, so
// whichever of them survives a kill ends all that is below it.
#pragma once

#include <csignal>
#include <string>
#include <vector>

namespace stoker::supervisor {

// The supervisor inherits these. Its arguments come by fd, since they may hold secrets.
enum SupervisorFd : int { heartbeat_fd = 3, arguments_fd };

// Tells the supervisor to end everything at once.
inline constexpr int abort_signal = SIGQUIT;

// Returns all signals that the supervisor reads from its signal queue.
std::vector<int> supervisor_signals();

// Runs this program again, as the supervisor, with the same arguments. Returns the exit status.
int run_keeper(const std::vector<std::string>& arguments);

}  // namespace stoker::supervisor
