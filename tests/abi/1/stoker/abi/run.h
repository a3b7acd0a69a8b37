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
  STOKER_PADDED = 4  /* what data.pad makes of a ragged one; no plugin declares it */
};
enum { STOKER_VARYING = -1, STOKER_MAX_AXES = 8, STOKER_MAX_FIELDS = 64 };

/* One named part of a sample. */
typedef struct stoker_field {
  size_t size;
  const char* name;
  stoker_layout layout;
  DLDataType dtype;
  int32_t ndim; /* of one sample; 0 for a scalar */
  const int64_t* shape;
  int64_t classes;    /* for labels, which then lie in [0, classes); else 0 */
  const char* source; /* the file that it comes from, for messages; may be NULL */
  /* Of its classes, or else of the elements along its last axis; there may be none. The host
   * renumbers an evaluation set's named classes as the training set's. Such a field is a dense
   * int64. */
  size_t name_count;
  const char* const* names;
  double rate; /* elements a second along its last axis, as of sound; else 0 */
  /* NULL, or the one shape that all the samples of a ragged field have had that the dataset looked
   * at. Unless transforms or padding see to the others, the host then requires it of all, and
   * makes the field dense. The dataset still writes it as a ragged one. */
  const int64_t* usual_shape;
} stoker_field;

/* Stands for a number of samples or steps that isn't known in advance, as a stream's. */
#define STOKER_UNKNOWN_COUNT UINT64_MAX

/* A table under [data]. */
typedef struct stoker_set {
  size_t size;
  const char* name;
  uint64_t samples;    /* after `limit` */
  uint64_t batch_size; /* over all ranks; none gets more than batch_size / ranks, rounded up */
  size_t field_count;  /* none if its batches are packed */
  const stoker_field* const* fields;
} stoker_set;

typedef struct stoker_run {
  size_t size;
  /* If a dataset lists its own batches, their number may differ from pass to pass. An epoch's steps
   * are then the first's, and the total is an estimate unless all passes could be counted quickly.
   */
  uint64_t total_steps;
  uint64_t steps_per_epoch;
  size_t set_count;
  const stoker_set* const* sets; /* "train" first, then the evaluation sets */
  DLDevice device;          /* where batches arrive: kDLCPU, kDLCUDA, or kDLExtDev if simulated */
  uint32_t micro_batches;   /* into which a rank divides its rows of a training batch */
  int32_t skips_non_finite; /* training goes on after an update that was left out */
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
