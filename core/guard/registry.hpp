// What each library believes its signal dispositions to be. A library sees only its own, so one
// that politely calls the handler before it never makes that run twice. All is signal-safe.
#pragma once

#include "guard/guard.hpp"

namespace stoker::guard {

// The path of the library that holds this code; the same pointer for the same library.
const char* library_at(const void* address);

struct sigaction disposition(const char* library, int signal);
void set_disposition(const char* library, int signal, const struct sigaction& action);

// The one that the kernel would have without the guard. For a forked child, so it takes no lock.
struct sigaction latest_disposition(int signal);

void report_once(const Notice& notice);

}  // namespace stoker::guard
