#include "foundation/base/failure.hpp"

#include <cstdio>
#include <cstdlib>
#include <new>

namespace stoker {

Failure as_failure(const std::exception& thrown) {
  if (const auto* failure = dynamic_cast<const Failure*>(&thrown)) {
    return *failure;
  }
  if (dynamic_cast<const std::bad_alloc*>(&thrown) != nullptr) {
    return {Failure::Kind::transient, "out of memory; free some, or raise the process's limit"};
  }
  return failed(thrown.what());
}

void broken_invariant(const char* what) {
  std::fprintf(stderr, "stoker: internal error, please report it: expected that %s\n", what);
  std::abort();
}

}  // namespace stoker
