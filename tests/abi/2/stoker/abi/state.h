/* What models and hooks keep in a checkpoint: named tensors, in groups. A group is a safetensors
 * file. The model's group "model" becomes model.safetensors, and holds the weights alone. */
#ifndef STOKER_ABI_STATE_H
#define STOKER_ABI_STATE_H

#include <stoker/abi/error.h>
#include <stoker/abi/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct stoker_state_writer {
  size_t size;
  /* Copies a contiguous tensor before it returns; the file is written later, on another thread.
   * `group` consists of letters, digits, '_' and '-'. Keep other bytes as a uint8 tensor. It
   * may be on the rank's device. Every rank saves. Rank 0's tensors are kept, and every rank loads
   * them, unless `set_per_rank` was called for the group. */
  stoker_status (*put)(struct stoker_state_writer* self, const char* group, const char* name,
                       const DLTensor* tensor, stoker_error* error);
  /* Weights that aren't finite are never saved, unless they are named here, such as a mask. */
  void (*allow_non_finite)(struct stoker_state_writer* self, const char* name);

  /* Does what `put` does, but reads only the type and shape of `like`. The caller writes the values
   * to *data, in host memory, before `save` returns. This spares a copy of a tensor that is not
   * contiguous. *data is NULL if this rank's tensor isn't kept. */
  stoker_status (*allocate)(struct stoker_state_writer* self, const char* group, const char* name,
                            const DLTensor* like, void** data, stoker_error* error);

  /* Says that the group's tensors may differ from rank to rank. Every rank calls this before it
   * puts any of them, and later loads its own. A rank that a resume adds loads rank 0's. The
   * model's group "model" is always rank 0's. */
  void (*set_per_rank)(struct stoker_state_writer* self, const char* group);

  /* Does what `allocate` does, for this rank's shard of a tensor that the ranks hold between them.
   * The shard has the shape of `like`, and begins at `offsets` in a tensor of the shape `whole`.
   * Each element must be in exactly one rank's shard. Every rank can read the whole tensor later.
   * Write nothing if *data is NULL. */
  stoker_status (*allocate_shard)(struct stoker_state_writer* self, const char* group,
                                  const char* name, const DLTensor* like, const int64_t* offsets,
                                  const int64_t* whole, void** data, stoker_error* error);
} stoker_state_writer;

/* What a reader returns stays valid until `load` returns. It is in host memory, maybe unaligned. */
typedef struct stoker_state_reader {
  size_t size;
  /* Returns NULL if there is no such tensor. A tensor that was saved in shards is put together. */
  const DLTensor* (*get)(struct stoker_state_reader* self, const char* group, const char* name);
  /* Returns the name of a group's tensor number `position`, or NULL past the last tensor. */
  const char* (*name_at)(struct stoker_state_reader* self, const char* group, size_t position);

  /* Does what `get` does, but gives only the type and the shape, and so takes no memory. */
  const DLTensor* (*describe)(struct stoker_state_reader* self, const char* group,
                              const char* name);
  /* Fills `slice`, which is contiguous, in host memory and of the tensor's type, with the elements
   * from `offsets` on. It makes no difference how the tensor was sharded when it was saved. */
  stoker_status (*read)(struct stoker_state_reader* self, const char* group, const char* name,
                        const int64_t* offsets, const DLTensor* slice, stoker_error* error);
} stoker_state_reader;

#ifdef __cplusplus
}
#endif
#endif
