/* Random streams that are pure functions of a 64-bit key (SplitMix64).
 * Data order and stored runs depend on these exact bits. */
#ifndef STOKER_ABI_RANDOM_H
#define STOKER_ABI_RANDOM_H

#include <stdint.h>
#include <stoker/abi/anywhere.h>

/* Returns draw number `position` of the stream that `key` names. */
STOKER_ANYWHERE static inline uint64_t stoker_random_at(uint64_t key, uint64_t position) {
  uint64_t bits = key + (position + 1) * UINT64_C(0x9E3779B97F4A7C15);
  bits = (bits ^ (bits >> 30U)) * UINT64_C(0xBF58476D1CE4E5B9);
  bits = (bits ^ (bits >> 27U)) * UINT64_C(0x94D049BB133111EB);
  return bits ^ (bits >> 31U);
}

/* Returns the key of a stream that is unrelated to `key`'s stream and to other labels' streams. */
STOKER_ANYWHERE static inline uint64_t stoker_random_derive(uint64_t key, uint64_t label) {
  return stoker_random_at(stoker_random_at(~key, 0), label);
}

#endif
