/* The shape of a run and of its data. */
#ifndef STOKER_ABI_RUN_H
#define STOKER_ABI_RUN_H

#include <stddef.h>
#include <stdint.h>
#include <stoker/abi/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t stoker_layout;
enum {
  STOKER_DENSE = 1,  /* every sample has the same shape */
  STOKER_RAGGED = 2, /* the axes marked STOKER_VARYING differ from sample to sample */
  STOKER_OPAQUE = 3, /* uint8 of shape {STOKER_VARYING} that the host never converts or uploads */
  STOKER_PADDED = 4  /* a ragged field after data.pad; no plugin declares it */
};
enum { STOKER_VARYING = -1, STOKER_MAX_AXES = 8, STOKER_MAX_FIELDS = 64 };

/* A field is one named part of a sample. */
typedef struct stoker_field {
  size_t size;
  const char* name;
  stoker_layout layout;
  DLDataType dtype;
  int32_t ndim; /* of one sample; 0 for a scalar */
  const int64_t* shape;
  int64_t classes;    /* for labels, which then lie in [0, classes); else 0 */
  const char* source; /* the file that it comes from, for messages; may be NULL */
  /* These optional names are for the classes, or else for the elements along the last axis. The
   * host renumbers an evaluation set's named classes to match the training set's. A field with
   * named classes is a dense int64. */
  size_t name_count;
  const char* const* names;
  double rate; /* elements per second along the last axis, as in audio; else 0 */
  /* If all samples that the dataset looked at had one shape in this ragged field, this may give
   * that shape; else NULL. Unless transforms or padding handle other shapes, the host then requires
   * it of all samples, and makes the field dense. The dataset still writes the field as ragged. */
  const int64_t* usual_shape;
} stoker_field;

/* Stands for a number of samples or steps that isn't known in advance, such as a stream's. */
#define STOKER_UNKNOWN_COUNT UINT64_MAX

/* A set is a table under [data]. */
typedef struct stoker_set {
  size_t size;
  const char* name;
  uint64_t samples;    /* after `limit` */
  uint64_t batch_size; /* over all ranks; a rank gets at most ceil(batch_size / ranks) */
  size_t field_count;  /* none if its batches are packed */
  const stoker_field* const* fields;
} stoker_set;

typedef struct stoker_run {
  size_t size;
  /* If a dataset lists its own batches, their number may differ from pass to pass.
   * `steps_per_epoch` is then the first pass's count, and `total_steps` is an estimate unless all
   * passes could be counted quickly. */
  uint64_t total_steps;
  uint64_t steps_per_epoch;
  size_t set_count;
  const stoker_set* const* sets; /* "train" first, then the evaluation sets */
  DLDevice device;          /* where batches arrive: kDLCPU, kDLCUDA, or kDLExtDev if simulated */
  uint32_t micro_batches;   /* how many parts a rank divides its rows of a training batch into */
  int32_t skips_non_finite; /* training goes on after a skipped update */
  uint64_t total_epochs;
} stoker_run;

/* Steps and epochs count from 1. During an evaluation they are those of the latest update. */
typedef struct stoker_clock {
  size_t size;
  uint64_t step;
  uint64_t epoch;
} stoker_clock;

#ifdef __cplusplus
}
#endif
#endif
