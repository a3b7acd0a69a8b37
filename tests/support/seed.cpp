#include <cstdlib>

namespace {

// Properties meet the same cases on every run, unless RC_PARAMS asks for others.
__attribute__((constructor)) void seed_properties() {
  ::setenv("RC_PARAMS", "seed=1", /*replace=*/0);
}

}  // namespace
