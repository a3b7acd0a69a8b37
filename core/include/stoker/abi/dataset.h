/* A dataset gives its size and one sample at a time; the host owns sharding and seeds, and as a
 * rule the order. The probe and every loader each create their own instance. */
#ifndef STOKER_ABI_DATASET_H
#define STOKER_ABI_DATASET_H

#include <stoker/abi/error.h>
#include <stoker/abi/run.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Its pointers stay valid until the instance is destroyed. */
typedef struct stoker_dataset_info {
  size_t size;
  uint64_t samples;   /* STOKER_UNKNOWN_COUNT for a stream, which needs abi/batcher.h */
  size_t field_count; /* none if its batches are packed, which needs that too */
  const stoker_field* const* fields;
  /* Of a stream: each loader of each rank reads a shard of its own. Otherwise one loader of each
   * rank goes through all of it, and takes the rank's rows. */
  int32_t shards_itself;
  /* With abi/batcher.h, and not of a stream: `read` writes the fields, and `make` isn't called. */
  int32_t reads_samples;
  /* The host asks for `name` before each read, so that a crash's report has it. */
  int32_t has_files;
  /* Of one that packs its batches: NULL, or its labels, for the names of their classes alone. */
  const stoker_field* packed_labels;
  /* Each sample shares data with this many of the samples after it, as sliding windows do. The
   * host then splits off consecutive samples, and leaves this many out between two sets. */
  uint64_t overlap;
} stoker_dataset_info;

typedef struct stoker_sample {
  size_t size;
  uint64_t index;
  uint64_t pass;       /* over the training set, from 0; always 0 for an evaluation set */
  uint64_t random_key; /* a function of seed, set, pass and index */
  /* For each field: where a dense one goes in the ring slot; NULL for the others. */
  void* const* dense;
  /* Makes room for a ragged or opaque field, once per sample; one left out is empty. *data is valid
   * until `read` returns. */
  stoker_status (*allocate)(struct stoker_sample* self, size_t field, const int64_t* shape,
                            void** data, stoker_error* error);
  /* After `allocate`: narrows first[] and count[], which start as the whole of each axis, to the
   * box that will be used. The rest may be left unwritten. */
  stoker_status (*needed)(struct stoker_sample* self, size_t field, int64_t* first, int64_t* count,
                          stoker_error* error);
} stoker_sample;

/* The samples of one pass, in order. Any may come more than once, or never. */
typedef struct stoker_listing {
  size_t size;
  uint64_t count;
  const uint64_t* indices;
  /* Where in `indices` each batch ends. A batch is all ranks' together. With NULL, the host cuts
   * them to the set's batch size. */
  uint64_t batch_count;
  const uint64_t* batch_ends;
} stoker_listing;

typedef struct stoker_dataset_api {
  size_t size;

  /* Required. *info must be the same in every process. */
  stoker_status (*describe)(void* instance, const stoker_dataset_info** info, stoker_error* error);

  /* Required. Writes every byte of every field, as a function of *sample alone. */
  stoker_status (*read)(void* instance, stoker_sample* sample, stoker_error* error);

  /* Optional; called in the probe, and again after a restart. Text that changes when the data does,
   * and not when it merely moves: a run doesn't continue if it differs. Valid until the next call
   * on the instance. */
  stoker_status (*fingerprint)(void* instance, const char** text, stoker_error* error);

  /* Optional, and not for streams; called in the probe, and in every rank on an instance of its
   * own. Gives an order in place of the host's, as a function of `pass` and `random_key` alone, or
   * leaves *listing NULL for all passes. Valid until the next call on the instance. */
  stoker_status (*list)(void* instance, uint64_t pass, uint64_t random_key,
                        const stoker_listing** listing, stoker_error* error);

  /* Optional; called in the probe, for data.class_weights. Writes each sample's class, or INT64_MIN
   * if it has none. Without it, the host reads every sample. */
  stoker_status (*labels)(void* instance, int64_t* classes, stoker_error* error);

  /* Optional; called in the probe, for data.batch_elements. Gives the product of the varying
   * extents of a sample's ragged field. Without it, the host reads every sample. */
  stoker_status (*length)(void* instance, uint64_t index, size_t field, uint64_t* length,
                          stoker_error* error);

  /* Optional. What messages call a sample, as its file's path. Valid until the next call on the
   * instance. */
  stoker_status (*name)(void* instance, uint64_t index, const char** text, stoker_error* error);
} stoker_dataset_api;

#ifdef __cplusplus
}
#endif
#endif
