#pragma once

#include <string>

namespace stoker::os {

// For intervals and deadlines.
double steady_seconds();

// Since 1970, to the microsecond.
double unix_seconds();

// The local time now, in strftime's notation.
std::string local_time(const char* format);

void sleep_seconds(double seconds);

}  // namespace stoker::os
