#include "common/streaming.hpp"

#include <cstdint>
#include <cstring>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

namespace datasets {

void copy_past_caches(std::string_view from, std::byte* to) {
#if defined(__x86_64__)
  constexpr std::size_t line = 64;
  constexpr std::size_t lead = 32 * line;
  if (from.size() > lead) {
    std::size_t at = line - reinterpret_cast<std::uintptr_t>(to) % line;
    std::memcpy(to, from.data(), at);
    while (at + lead < from.size()) {
      __builtin_prefetch(from.data() + at + lead);
      for (const std::size_t end = at + line; at < end; at += sizeof(__m128i)) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(from.data() + at)));
      }
    }
    _mm_sfence();  // the stores must complete before another process gets the slot
    from.remove_prefix(at);
    to += at;
  }
#endif
  std::memcpy(to, from.data(), from.size());
}

void copy_to_cold(std::string_view from, std::byte* to) {
#if defined(__x86_64__)
  // On AMD's cores, memcpy reads each line before it overwrites it, which takes a third of the
  // time. A batch of smaller rows may well fit the cache.
  constexpr std::size_t fewest_bytes = 256U << 10U;
  if (from.size() >= fewest_bytes && __builtin_cpu_is("amd")) {
    copy_past_caches(from, to);
    return;
  }
#endif
  std::memcpy(to, from.data(), from.size());
}

}  // namespace datasets
