/* A dataset gives its size and one sample at a time. The host owns sharding, seeds and usually the
 * order. The probe and every loader each create their own instance. */
#ifndef STOKER_ABI_DATASET_H
#define STOKER_ABI_DATASET_H

#include <stoker/abi/error.h>
#include <stoker/abi/run.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The pointers in this struct must stay valid until the instance is destroyed. */
typedef struct stoker_dataset_info {
  size_t size;
  uint64_t samples;   /* STOKER_UNKNOWN_COUNT for a stream, which needs abi/batcher.h */
  size_t field_count; /* 0 for packed batches, which need abi/batcher.h too */
  const stoker_field* const* fields;
  /* If a stream sets this, each loader of each rank reads its own shard. Otherwise one loader of
   * each rank reads the whole stream, and takes the rank's rows. */
  int32_t shards_itself;
  /* With abi/batcher.h, this makes the host use `read`, and never `make`. A stream can't set it. */
  int32_t reads_samples;
  /* If this is set, the host calls `name` before each read, so that a crash report has the name. */
  int32_t has_files;
  /* A dataset that packs its batches may describe its labels here, only for their class names. */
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
  /* For each dense field, this has its address in the ring slot. Other fields have NULL. */
  void* const* dense;
  /* Allocates a ragged or opaque field, once per sample. A field that isn't allocated is empty.
   * *data is valid until `read` returns. */
  stoker_status (*allocate)(struct stoker_sample* self, size_t field, const int64_t* shape,
                            void** data, stoker_error* error);
  /* Call this after `allocate`. It narrows first[] and count[], which start as the whole of each
   * axis, to the box that will be used. The rest may be left unwritten. */
  stoker_status (*needed)(struct stoker_sample* self, size_t field, int64_t* first, int64_t* count,
                          stoker_error* error);
} stoker_sample;

/* A listing has the samples of one pass, in order. A sample may come more than once, or never. */
typedef struct stoker_listing {
  size_t size;
  uint64_t count;
  const uint64_t* indices;
  /* These say where each batch ends in `indices`. A batch covers all ranks. If `batch_ends` is
   * NULL, the host cuts the indices into batches of the set's batch size. */
  uint64_t batch_count;
  const uint64_t* batch_ends;
} stoker_listing;

typedef struct stoker_dataset_api {
  size_t size;

  /* Required. *info must be the same in every process. */
  stoker_status (*describe)(void* instance, const stoker_dataset_info** info, stoker_error* error);

  /* Required. Writes every byte of every field, as a function of *sample alone. */
  stoker_status (*read)(void* instance, stoker_sample* sample, stoker_error* error);

  /* Optional; called in the probe, and again after a restart. Gives text that changes when the data
   * changes, but not when the data only moves. A run doesn't continue if the text differs. The text
   * must stay valid until the next call on the instance. */
  stoker_status (*fingerprint)(void* instance, const char** text, stoker_error* error);

  /* Optional, and not for streams; called in the probe, and in every rank on a separate instance.
   * Replaces the host's order with a function of `pass` and `random_key` alone, or leaves *listing
   * NULL for all passes. The listing must stay valid until the next call on the instance. */
  stoker_status (*list)(void* instance, uint64_t pass, uint64_t random_key,
                        const stoker_listing** listing, stoker_error* error);

  /* Optional; called in the probe, for data.class_weights. Writes each sample's class, or INT64_MIN
   * for a sample without a class. Without this function, the host reads every sample. */
  stoker_status (*labels)(void* instance, int64_t* classes, stoker_error* error);

  /* Optional; called in the probe, for data.batch_elements. Gives the product of the varying
   * extents of a sample's ragged field. Without this function, the host reads every sample. */
  stoker_status (*length)(void* instance, uint64_t index, size_t field, uint64_t* length,
                          stoker_error* error);

  /* Optional. Gives a sample's name for messages, such as its file's path. The text must stay valid
   * until the next call on the instance. */
  stoker_status (*name)(void* instance, uint64_t index, const char** text, stoker_error* error);
} stoker_dataset_api;

#ifdef __cplusplus
}
#endif
#endif
