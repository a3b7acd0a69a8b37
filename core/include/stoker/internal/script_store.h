/* This is between the core and its own Python package. It is not ABI: any release may change it.
 *
 * A script's rank reads and writes its part of a checkpoint through the module script_store.so. The
 * supervisor completes the checkpoint once every rank has sent it the list of its files. */
#ifndef STOKER_INTERNAL_SCRIPT_STORE_H
#define STOKER_INTERNAL_SCRIPT_STORE_H

#include <stoker/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct stoker_script_store stoker_script_store;
struct stoker_script_store {
  size_t size;

  /* Sets `reader` to the newest intact checkpoint, or to NULL if there is none. `text` then has a
   * line for each damaged one that rank 0 has set aside. */
  stoker_status (*open_newest)(stoker_script_store* self, stoker_error* error);
  /* Sets `reader` to that step's checkpoint. If that fails, `reader` stays as it was. */
  stoker_status (*open_step)(stoker_script_store* self, uint64_t step, stoker_error* error);
  void (*close_reader)(stoker_script_store* self);
  /* Sets `writer` to an empty snapshot in memory. */
  stoker_status (*begin)(stoker_script_store* self, uint64_t step, const char* transaction,
                         stoker_error* error);
  /* Writes the snapshot to disk, and frees it. `text` then lists its files, as JSON. This may be
   * called on another thread. */
  stoker_status (*stage)(stoker_script_store* self, stoker_error* error);

  stoker_state_reader* reader;
  stoker_state_writer* writer;
  const char* text;
};

/* `secrets` is JSON, and `progress` is increased while large files are read and written. The store
 * lives as long as the process. */
__attribute__((visibility("default"))) stoker_script_store* stoker_open_script_store(
    const char* folder, uint32_t rank, const char* secrets, uint64_t* progress);

#ifdef __cplusplus
}
#endif

#endif
