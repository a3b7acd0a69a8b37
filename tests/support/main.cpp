#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

#include <cstdlib>

int main(int count, char** words) {
  // Properties meet the same cases on every run, unless RC_PARAMS asks for others.
  ::setenv("RC_PARAMS", "seed=1", /*replace=*/0);
  return Catch::Session().run(count, words);
}
