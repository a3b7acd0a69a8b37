/* A batch is a read-only view of a slot in the ring, and describes its own fields. */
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
  /* Values are contiguous, aligned to 256 bytes, and unless opaque, on the run's device in the
   * stored type. Dense and padded columns have the shape {rows, ...}, with each padded axis as long
   * as in this rank's longest row. Other columns have one axis, with the samples end to end. */
  const DLTensor* values;
  /* These are in host memory, and NULL for a dense or padded column. Row r is the elements
   * [offsets[r], offsets[r + 1]), and its shape starts at shapes[r * sample_ndim]. */
  const int64_t* offsets;
  const int64_t* shapes;
  const void* host_values; /* the same bytes in host memory, on any device */
} stoker_column;

/* A packed batch has no columns, but bytes and a layout that the dataset and the model agree on. */
typedef struct stoker_packed {
  size_t size;
  void* data; /* on the run's device */
  void* host_data;
  size_t bytes;
  const void* layout;
  size_t layout_bytes;
} stoker_packed;

/* This table is valid until the instance is destroyed. Use it on the instance's thread. */
typedef struct stoker_lender {
  size_t size;
  /* During a call with a batch, this keeps the batch's `values`, or packed `data`, in place until
   * the lease is released. The host must replace that memory, which is too slow for every step. */
  stoker_status (*keep)(const struct stoker_lender* self, void** lease, stoker_error* error);
  void (*release)(void* lease);
} stoker_lender;

typedef struct stoker_batch {
  size_t size;
  const stoker_set* set;
  const stoker_clock* clock;
  /* This rank holds `rows`, which may be 0, of a batch of `global_rows`. Neither number counts
   * skipped samples. */
  uint64_t rows;
  uint64_t global_rows;
  const uint64_t* indices;   /* each row's sample */
  const uint64_t* positions; /* each row's place in the pass over its set */
  size_t column_count;
  const stoker_column* const* columns;
  /* This key depends on seed, set and pass, and is the same on all ranks. Derive a row's random
   * stream from its position, so that batching, splitting and skipping don't change the stream. */
  uint64_t random_key;
  void* stream; /* the device stream on which the columns are ready; NULL on the CPU */
  const stoker_packed* packed; /* NULL unless its set has no fields and this rank has rows */
  const stoker_lender* lender;
  /* These cover all ranks, so that every rank can make equally many passes through the model. */
  uint64_t fewest_rows;
  uint64_t most_rows;
  uint32_t fullest_rank;
  uint64_t number; /* the batch's number in its pass, from 0 */
  /* A Python dataset's text travels here beside its columns. Only Stoker's Python package can read
   * it, and any release may change its format. */
  const void* outline;
  size_t outline_bytes;
} stoker_batch;

#ifdef __cplusplus
}
#endif
#endif
