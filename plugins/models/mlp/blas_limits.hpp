// The ways in which OpenBLAS lets its users down in silence.
#pragma once

#include <stoker/plugin.hpp>

namespace mlp {

// Before the first product. An OpenBLAS that is older than the CPU falls back to SSE3, several
// times slower, so its kernels are then chosen by the CPU's features.
void set_up_blas();

// To those of an OPENBLAS_CORETYPE. False if this OpenBLAS has only one kind.
bool switch_kernels(const char* name);

// If set_up_blas() won't be able to help.
void warn_of_slow_kernels(const stoker::Host& host);

// OpenBLAS retries for ever when it can't map a buffer, so a tight `ulimit -v` is refused first.
void require_address_space(const stoker::Host& host);

}  // namespace mlp
