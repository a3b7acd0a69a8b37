/* These hooks replace signal handlers, at-fork handlers and atexit in plugins of any kind. Every
 * function is optional. A process's instances are called in the config's order, and at shutdown in
 * reverse order. An error from any function but `process_start` is only a warning. */
#ifndef STOKER_ABI_LIFECYCLE_H
#define STOKER_ABI_LIFECYCLE_H

#include <stoker/abi/error.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct stoker_process {
  size_t size;
  const char* role; /* "probe", "rank", "loader" or "tracker" */
  uint32_t number;  /* among the processes of its role */
} stoker_process;

typedef struct stoker_lifecycle {
  size_t size;

  /* Called once in each process, before the plugin's first instance there. */
  stoker_status (*process_start)(const stoker_process* process, stoker_error* error);

  /* `on_signal` and `on_stop_request` are ordinary calls on another thread, and may overlap any
   * call on the instance but `shutdown` and `destroy`. Each has runtime.hang_timeout to return. */

  /* Called when any process of the run has received SIGHUP, SIGINT, SIGTERM, SIGUSR1 or SIGUSR2. */
  stoker_status (*on_signal)(void* instance, int32_t signal, stoker_error* error);
  /* Called once, when the run is going to save and stop after the current batch, or on several
   * ranks after the next. Optional work can be cut short, but what a batch computes must not
   * change. `signal` is SIGTERM if no signal caused the stop. */
  stoker_status (*on_stop_request)(void* instance, int32_t signal, stoker_error* error);

  /* Called after the last checkpoint and before `destroy`, unless the process crashes or is killed.
   * A process's whole shutdown must fit into runtime.stop_grace. */
  stoker_status (*shutdown)(void* instance, stoker_error* error);
} stoker_lifecycle;

#ifdef __cplusplus
}
#endif
#endif
