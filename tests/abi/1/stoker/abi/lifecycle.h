/* What a plugin of any kind gets in place of signal handlers, at-fork handlers and atexit. Every
 * function is optional. A process's instances are called in the config's order, and at shutdown in
 * the reverse. An error from any but `process_start` is only a warning. */
#ifndef STOKER_ABI_LIFECYCLE_H
#define STOKER_ABI_LIFECYCLE_H

#include <stoker/abi/error.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct stoker_process {
  size_t size;
  const char* role; /* "probe", "rank", "loader" or "tracker" */
  uint32_t number;  /* among those of its role */
} stoker_process;

typedef struct stoker_lifecycle {
  size_t size;

  /* Once in each process, before the plugin's first instance there. */
  stoker_status (*process_start)(const stoker_process* process, stoker_error* error);

  /* These two are ordinary calls, but on another thread: they may overlap with any other call on
   * the instance, except `shutdown` and `destroy`. Each has runtime.hang_timeout to return. */

  /* The run, in whichever process, has received SIGHUP, SIGINT, SIGTERM, SIGUSR1 or SIGUSR2. */
  stoker_status (*on_signal)(void* instance, int32_t signal, stoker_error* error);
  /* Once: the run will save and stop after the present batch, or on several ranks the next, so
   * optional work can be cut short. What a batch computes must not change. `signal` is SIGTERM if
   * the cause is no signal. */
  stoker_status (*on_stop_request)(void* instance, int32_t signal, stoker_error* error);

  /* Before `destroy`, and after the last checkpoint. All of a process's ending must fit into
   * runtime.stop_grace. It is left out if the process crashes or is killed. */
  stoker_status (*shutdown)(void* instance, stoker_error* error);
} stoker_lifecycle;

#ifdef __cplusplus
}
#endif
#endif
