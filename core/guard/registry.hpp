// Records each library's signal dispositions. A library sees only its own, so a handler that chains
// to the previous handler never makes that one run twice. All functions here are signal-safe.
#pragma once

#include "guard/guard.hpp"

#pragma GCC visibility push(default)

namespace stoker::guard {

// Returns the path of the library that holds `address`. A library always gets the same pointer.
const char* library_at(const void* address);

struct sigaction disposition(const char* library, int signal);
void set_disposition(const char* library, int signal, const struct sigaction& action);

// Returns what the kernel would have without the guard.
Handler latest_handler(int signal);

void report_once(const Notice& notice);

}  // namespace stoker::guard

#pragma GCC visibility pop
