// libFuzzer's entry, for the target that STOKER_FUZZ names. scripts/fuzz runs it.
#include <cstdint>
#include <cstdlib>

#include "fuzz/targets.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* const name = std::getenv("STOKER_FUZZ");
  static const fuzz::Target target = fuzz::targets().at(name != nullptr ? name : "");
  fuzz::accepts(target, {reinterpret_cast<const char*>(data), size});
  return 0;
}
