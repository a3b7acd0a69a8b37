#include "foundation/os/random.hpp"

#include <fmt/core.h>
#include <sys/random.h>

#include <array>
#include <cerrno>
#include <cstdint>

#include "foundation/os/fd.hpp"

namespace stoker::os {

std::string random_token() {
  std::array<std::uint64_t, 2> words{};
  if (::getentropy(words.data(), sizeof(words)) != 0) {
    throw system_failure("get random bytes", errno);
  }
  return fmt::format("{:016x}{:016x}", words[0], words[1]);
}

}  // namespace stoker::os
