// The ways in which OpenBLAS lets its users down in silence.
#pragma once

#include <stoker/plugin.hpp>

namespace mlp {

// An OpenBLAS that is older than the CPU falls back to SSE3, several times slower.
void warn_of_slow_kernels(const stoker::Host& host);

// OpenBLAS retries for ever when it can't map a buffer, so a tight `ulimit -v` is refused first.
void require_address_space(const stoker::Host& host);

}  // namespace mlp
