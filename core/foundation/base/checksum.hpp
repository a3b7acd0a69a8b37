#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace stoker {

// Returns the 64-bit XXH3 hash.
std::uint64_t hash_bytes(std::string_view bytes);

// Returns the XXH3 hash as 16 hex digits, as `xxhsum -H3` prints it.
std::string checksum(std::string_view bytes);

template <class Number>
std::string_view bytes_of(std::span<Number> numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()};
}

// Computes the checksum of bytes that arrive in pieces.
class RunningChecksum {
 public:
  RunningChecksum();
  void add(std::string_view bytes);
  std::string text() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

}  // namespace stoker
