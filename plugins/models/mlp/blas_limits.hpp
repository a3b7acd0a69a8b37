// Workarounds for OpenBLAS's silent slowdowns and hangs.
#pragma once

#include <stoker/plugin.hpp>

namespace mlp {

// Call this before the first product. An OpenBLAS that is older than the CPU falls back to SSE3,
// which is several times slower, so this function then picks kernels by the CPU's features.
void set_up_blas();

// `name` is a value of OPENBLAS_CORETYPE. Returns false if this OpenBLAS can't switch kernels.
bool switch_kernels(const char* name);

// Warns if the kernels are slow and set_up_blas() can't switch them.
void warn_of_slow_kernels(const stoker::Host& host);

// OpenBLAS retries for ever when it can't map a buffer, so a tight `ulimit -v` is refused first.
void require_address_space(const stoker::Host& host);

}  // namespace mlp
