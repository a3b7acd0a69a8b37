/* This is between the host and its own Python package, and is no part of the ABI.
 *
 * Fields hold only numbers, so a Python dataset sends its text in the batch's outline. The outline
 * is no field, so that native plugins and stored descriptions of a set don't depend on the text. */
#ifndef STOKER_INTERNAL_OUTLINER_H
#define STOKER_INTERNAL_OUTLINER_H

#include <stoker/abi/dataset.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STOKER_OUTLINER_EXTENSION "stoker.outliner/1"

typedef struct stoker_outliner {
  size_t size;
  /* The host calls this before it reads a batch. */
  stoker_status (*begin)(void* instance, stoker_error* error);
  /* Gives stoker_batch.outline, which is valid until the next call. If the batch was read by rows,
   * `indices` are the samples that the host has kept. */
  stoker_status (*finish)(void* instance, const uint64_t* indices, size_t rows,
                          uint32_t micro_batches, const char** outline, size_t* bytes,
                          stoker_error* error);
} stoker_outliner;

#ifdef __cplusplus
}
#endif
#endif
