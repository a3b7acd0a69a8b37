/* A dataset that makes whole batches: stoker_plugin.extension(STOKER_BATCHER_EXTENSION). It is for
 * collating, for batches that fields can't describe, and for streams.
 *
 * `make` then takes the place of `read`. After it has failed, or its loader has died, the host
 * finds the bad samples by calling `read` on each, with nowhere to write, and orders the rest
 * again. A stream's samples can't be skipped, and `read` is never called for one. */
#ifndef STOKER_ABI_BATCHER_H
#define STOKER_ABI_BATCHER_H

#include <stoker/abi/dataset.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STOKER_BATCHER_EXTENSION "stoker.batcher/1"
#define STOKER_NO_SAMPLE UINT64_MAX

/* One rank's rows of a batch. */
typedef struct stoker_order {
  size_t size;
  uint64_t pass;
  /* At least one. A stream that ends sets it to the number that it has given, which may be none. */
  uint64_t rows;
  const uint64_t* indices;     /* of a stream: consecutive places in its shard */
  const uint64_t* random_keys; /* each row's, as in stoker_sample */
  uint64_t batch_key;          /* a function of seed, set, pass and position */
  uint64_t pass_key;           /* a function of seed, set and pass */
  uint32_t micro_batches;      /* that the model wants it in, if it is packed */

  /* Names the sample to blame for a failure, crash or hang, or STOKER_NO_SAMPLE, and counts as
   * progress. With 0, the sample is known to crash or hang, and must not be read. */
  int32_t (*begin_sample)(struct stoker_order* self, uint64_t index);

  /* A dataset with fields, all of which must be dense, writes each one's rows here. */
  void* const* dense;
  /* One without calls this once. The layout is copied; *data is aligned to 256 bytes. */
  stoker_status (*pack)(struct stoker_order* self, const void* layout, size_t layout_bytes,
                        size_t bytes, void** data, stoker_error* error);

  /* Which of its rank's shards to read, of a stream that shards itself; else 0 of 1. A shard always
   * goes to the same loader. */
  uint32_t shard;
  uint32_t shards;
  /* What `keep_state` got with the shard's latest batch that had been used when this order was
   * placed, perhaps before a restart. Unless the stream shards itself, it may be another rank's. */
  const void* state;
  size_t state_bytes;
  void (*keep_state)(struct stoker_order* self, const void* state, size_t bytes);

  /* As the model will see it with this batch; NULL for a stream, which is read on a guess. */
  const stoker_clock* clock;
  const stoker_run* run;
} stoker_order;

typedef struct stoker_batcher {
  size_t size;
  stoker_status (*make)(void* instance, stoker_order* order, stoker_error* error);
} stoker_batcher;

#ifdef __cplusplus
}
#endif
#endif
