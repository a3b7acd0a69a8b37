#include "blas_limits.hpp"

#include <cblas.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

// These functions exist only in OpenBLAS builds that choose their kernels at run time.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void gotoblas_dynamic_init();
[[gnu::weak, gnu::visibility("default")]] void gotoblas_dynamic_quit();
}

namespace mlp {
namespace {

// Returns null unless OpenBLAS has fallen back to SSE3 by itself.
const char* better_kernels() {
#if defined(__x86_64__)
  if (std::string_view(openblas_get_corename()) == "Prescott" &&
      std::getenv("OPENBLAS_CORETYPE") == nullptr && __builtin_cpu_supports("avx2") &&
      __builtin_cpu_supports("fma")) {
    return __builtin_cpu_supports("avx512vl") ? "SkylakeX" : "Haswell";
  }
#endif
  return nullptr;
}

}  // namespace

bool switch_kernels(const char* name) {
  if (gotoblas_dynamic_init == nullptr || gotoblas_dynamic_quit == nullptr) {
    return false;
  }
  // OpenBLAS reads the name from the environment. setenv could free what another thread reads.
  static std::string choice;
  static std::vector<char*> variables;
  choice = fmt::format("OPENBLAS_CORETYPE={}", name);
  variables = {choice.data()};
  for (char** each = environ; *each != nullptr; ++each) {
    variables.push_back(*each);
  }
  variables.push_back(nullptr);
  char** const original = std::exchange(environ, variables.data());
  gotoblas_dynamic_quit();
  gotoblas_dynamic_init();
  environ = original;
  return true;
}

void set_up_blas() {
  openblas_set_num_threads(1);
  if (const char* name = better_kernels()) {
    switch_kernels(name);
  }
}

void warn_of_slow_kernels(const stoker::Host& host) {
  if (const char* name = better_kernels(); name != nullptr && !switch_kernels(name)) {
    host.warn("this OpenBLAS was built for an older CPU, and is slow here; install a newer one");
  }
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
