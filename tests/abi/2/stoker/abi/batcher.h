/* A dataset that makes whole batches offers stoker_plugin.extension(STOKER_BATCHER_EXTENSION). Use
 * it for collating, for batches that fields can't describe, and for streams.
 *
 * `make` then replaces `read`. If `make` fails or its loader dies, the host finds the bad samples
 * by calling `read` on each, with nowhere to write, and orders the rest again. A stream's samples
 * can't be skipped, so the host never calls `read` for a stream. */
#ifndef STOKER_ABI_BATCHER_H
#define STOKER_ABI_BATCHER_H

#include <stoker/abi/dataset.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STOKER_BATCHER_EXTENSION "stoker.batcher/1"
#define STOKER_NO_SAMPLE UINT64_MAX

/* An order asks for one rank's rows of a batch. */
typedef struct stoker_order {
  size_t size;
  uint64_t pass;
  /* The host asks for 1 row or more. A stream that ends sets this to the rows it gave, maybe 0. */
  uint64_t rows;
  const uint64_t* indices;     /* for a stream, consecutive positions in its shard */
  const uint64_t* random_keys; /* each row's, as in stoker_sample */
  uint64_t batch_key;          /* a function of seed, set, pass and position */
  uint64_t pass_key;           /* a function of seed, set and pass */
  uint32_t micro_batches;      /* how many the model wants a packed batch in */

  /* Names the sample to blame for a failure, crash or hang, or STOKER_NO_SAMPLE, and counts as
   * progress. Returns 0 if the sample is known to crash or hang, and so must not be read. */
  int32_t (*begin_sample)(struct stoker_order* self, uint64_t index);

  /* A dataset with fields, all of which must be dense, writes each field's rows here. */
  void* const* dense;
  /* A dataset without fields calls this once. The layout is copied; *data is 256-byte aligned. */
  stoker_status (*pack)(struct stoker_order* self, const void* layout, size_t layout_bytes,
                        size_t bytes, void** data, stoker_error* error);

  /* A stream that shards itself reads this shard of its rank's. Other datasets get shard 0 of 1. A
   * shard always goes to the same loader. */
  uint32_t shard;
  uint32_t shards;
  /* `keep_state` got this with the shard's latest batch that had been used when this order was
   * placed, perhaps before a restart. Unless the stream shards itself, it may be another rank's. */
  const void* state;
  size_t state_bytes;
  void (*keep_state)(struct stoker_order* self, const void* state, size_t bytes);

  /* The model will see this clock with the batch. A stream is read speculatively, so gets NULL. */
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
