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

  /* Sets `reader` to the newest intact checkpoint, or to the snapshot if that is newer, or to NULL.
   * `snapshot` is 0 for none. `text` then has a line for each damaged checkpoint that rank 0 has
   * set aside. */
  stoker_status (*open_newest)(stoker_script_store* self, uint64_t snapshot, uint64_t snapshot_step,
                               stoker_error* error);
  /* Sets `reader` to that step's checkpoint. If that fails, `reader` stays as it was. */
  stoker_status (*open_step)(stoker_script_store* self, uint64_t step, stoker_error* error);
  void (*close_reader)(stoker_script_store* self);
  /* Sets `writer` to an empty part of a checkpoint, or of the snapshot with that number unless it
   * is 0. `manifest` is a JSON table. */
  stoker_status (*begin)(stoker_script_store* self, uint64_t step, const char* transaction,
                         uint64_t snapshot, const char* manifest, stoker_error* error);
  /* Writes the checkpoint's part to disk, and frees it. `text` is then its manifest. This may be
   * called on another thread, while snapshots are taken. */
  stoker_status (*stage)(stoker_script_store* self, stoker_error* error);
  /* Completes the snapshot's part. `shortage` then says why it doesn't fit, or is "". It fails if
   * the weights are not finite. */
  stoker_status (*seal)(stoker_script_store* self, stoker_error* error);

  stoker_state_reader* reader;
  stoker_state_writer* writer;
  const char* text;
  const char* shortage;
};

/* `secrets` is JSON, and `progress` is increased while large files are read and written. The store
 * owns `snapshots_fd`, and lives as long as the process. */
__attribute__((visibility("default"))) stoker_script_store* stoker_open_script_store(
    const char* folder, uint32_t rank, const char* secrets, uint64_t* progress,
    int32_t snapshots_fd, uint64_t most_snapshot_bytes);

#ifdef __cplusplus
}
#endif

#endif
