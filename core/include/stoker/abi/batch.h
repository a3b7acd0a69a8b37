/* A batch: a read-only lease on a slot of the ring, which describes its own fields. */
#ifndef STOKER_ABI_BATCH_H
#define STOKER_ABI_BATCH_H

#include <stoker/abi/error.h>
#include <stoker/abi/run.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct stoker_column {
  size_t size;
  const char* name;
  stoker_layout layout;
  int32_t sample_ndim;
  /* Contiguous and aligned to 256 bytes. Dense: {rows, ...}. Padded: likewise, with each axis as
   * long as in the longest of this rank's rows. Otherwise one axis, which holds the
   * samples end to end. On the run's device, in the stored type, unless it is opaque. */
  const DLTensor* values;
  /* NULL when dense or padded; always in host memory. Row r is the elements [offsets[r],
   * offsets[r + 1]), and its shape starts at shapes[r * sample_ndim]. */
  const int64_t* offsets;
  const int64_t* shapes;
  const void* host_values; /* the same bytes in host memory, on any device */
} stoker_column;

/* In place of columns: bytes, and a layout, in a form that dataset and model have agreed on. */
typedef struct stoker_packed {
  size_t size;
  void* data; /* on the run's device */
  void* host_data;
  size_t bytes;
  const void* layout;
  size_t layout_bytes;
} stoker_packed;

/* Valid until the instance is destroyed; for the thread that calls it. */
typedef struct stoker_lender {
  size_t size;
  /* During a call with a batch: its `values`, or its packed `data`, then stay where they are until
   * the lease is released. They have to be replaced, which is too slow for every step. */
  stoker_status (*keep)(const struct stoker_lender* self, void** lease, stoker_error* error);
  void (*release)(void* lease);
} stoker_lender;

typedef struct stoker_batch {
  size_t size;
  const stoker_set* set;
  const stoker_clock* clock;
  /* This rank holds `rows`, perhaps none, of a batch of `global_rows`. Skipped samples count in
   * neither. */
  uint64_t rows;
  uint64_t global_rows;
  const uint64_t* indices;   /* each row's sample */
  const uint64_t* positions; /* each row's place in the pass over its set */
  size_t column_count;
  const stoker_column* const* columns;
  /* A function of seed, set and pass, the same on all ranks. Derive a row's stream from its
   * position, so that it doesn't depend on how the samples are batched, split or skipped. */
  uint64_t random_key;
  void* stream; /* the device stream on which the columns are ready; NULL on the CPU */
  const stoker_packed* packed; /* NULL unless its set has no fields and this rank has rows */
  const stoker_lender* lender;
  /* Of any rank, so that all can make as many passes through the model. */
  uint64_t fewest_rows;
  uint64_t most_rows;
  uint32_t fullest_rank;
  uint64_t number; /* among the batches of its pass, from 0 */
  /* A Python dataset's text travels here beside its columns. Only Stoker's Python package can read
   * it, and any release may change its format. */
  const void* outline;
  size_t outline_bytes;
} stoker_batch;

#ifdef __cplusplus
}
#endif
#endif
