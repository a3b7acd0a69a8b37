#pragma once

// Compiles a function for several instruction sets, of which the best is chosen at run time. Clang
// before 15 doesn't export a cloned function under its plain name.
#if defined(__x86_64__) && !(defined(__clang__) && __clang_major__ < 15)
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED
#endif
