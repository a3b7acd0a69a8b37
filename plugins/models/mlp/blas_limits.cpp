#include "blas_limits.hpp"

#include <cblas.h>
#include <fmt/core.h>
#include <sys/resource.h>

namespace mlp {

void warn_of_slow_kernels([[maybe_unused]] const stoker::Host& host) {
#if defined(__x86_64__)
  if (std::string_view(openblas_get_corename()) == "Prescott" && __builtin_cpu_supports("avx2")) {
    host.warn(
        "this OpenBLAS doesn't know this CPU, and uses slow kernels; update it, or set "
        "OPENBLAS_CORETYPE=Haswell in the environment");
  }
#endif
}

void require_address_space(const stoker::Host& host) {
  // Each of our threads and each of OpenBLAS's own has a buffer and a stack; one more buffer's
  // worth covers the libraries.
  constexpr std::uint64_t bytes_per_thread = 140U << 20U;
  const std::uint64_t needed = 2 * bytes_per_thread * host.threads();
  rlimit limit{};
  if (::getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < needed) {
    throw stoker::BadInput(
        fmt::format("with runtime.threads = {}, OpenBLAS needs {} bytes of address space, but the "
                    "limit is {}; raise it (ulimit -v), or use fewer threads",
                    host.threads(), needed, limit.rlim_cur));
  }
}

}  // namespace mlp
