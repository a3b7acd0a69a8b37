/* This is between the host and its own Python package, and is no part of the ABI.
 *
 * A dataset that offers this extension may give only the first part of a pass from `list`, so that
 * a long pass is never held in memory. */
#ifndef STOKER_INTERNAL_LONG_LISTING_H
#define STOKER_INTERNAL_LONG_LISTING_H

#include <stoker/abi/dataset.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STOKER_LONG_LISTING_EXTENSION "stoker.long_listing/1"

typedef struct stoker_long_listing {
  size_t size;
  /* Says whether the latest pass has more parts. *length is the number of indices, or of batches,
   * that the sampler says the whole pass has, or 0. */
  stoker_status (*has_more)(void* instance, int32_t* has_more, uint64_t* length,
                            stoker_error* error);
  /* Gives the next part, valid until the next call. Its batch ends count from its own start. */
  stoker_status (*next)(void* instance, const stoker_listing** listing, stoker_error* error);
} stoker_long_listing;

#ifdef __cplusplus
}
#endif
#endif
