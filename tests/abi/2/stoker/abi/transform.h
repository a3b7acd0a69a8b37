/* A transform changes one field of each sample, after the dataset has read it. Wherever the dataset
 * has an instance, the transform has an instance for each field that its table names. */
#ifndef STOKER_ABI_TRANSFORM_H
#define STOKER_ABI_TRANSFORM_H

#include <stoker/abi/error.h>
#include <stoker/abi/run.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An edit holds one field of one sample. */
typedef struct stoker_edit {
  size_t size;
  const void* input; /* contiguous, and aligned for its type */
  const int64_t* shape;
  uint64_t pass; /* as in stoker_sample */
  /* This key depends on seed, set, pass, index and the transform's name. It is the same for all
   * fields, so that an image and its mask are cropped alike. */
  uint64_t random_key;
  /* Allocates the result. Call it once. *data is valid until `apply` returns. */
  stoker_status (*allocate)(struct stoker_edit* self, const int64_t* shape, void** data,
                            stoker_error* error);
} stoker_edit;

typedef struct stoker_transform_api {
  size_t size;

  /* Required. Describes what the field becomes, except that its name stays. The host may call this
   * again with another shape, and the latest call counts. *output must stay valid until then. */
  stoker_status (*describe)(void* instance, const stoker_field* input, const stoker_field** output,
                            stoker_error* error);

  /* Required. Writes every byte of the result, as a function of *edit alone. */
  stoker_status (*apply)(void* instance, stoker_edit* edit, stoker_error* error);

  /* Optional. Narrows first[] and count[], which start as the whole of each axis, to the box that
   * `apply` will read, so that a dataset need decode no more. */
  stoker_status (*needs)(void* instance, const int64_t* shape, uint64_t random_key, int64_t* first,
                         int64_t* count, stoker_error* error);

  /* Optional. Says whether the transform augments, so evaluation sets are expected to omit it. */
  int32_t (*is_random)(void* instance);
} stoker_transform_api;

#ifdef __cplusplus
}
#endif
#endif
