/* Between the host and its own Python package. It is no part of the ABI, and any release may change
 * it.
 *
 * A Python plugin's library declares only its name and options, so that they can be read without an
 * interpreter, and gives anything but NULL for STOKER_INTERPRETED_EXTENSION. A process that needs
 * it is then started as the user's own interpreter, which loads the host and calls
 * stoker_host_main. */
#ifndef STOKER_INTERNAL_INTERPRETER_H
#define STOKER_INTERNAL_INTERPRETER_H

#include <stoker/abi/entry.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STOKER_INTERPRETED_EXTENSION "stoker.interpreted/1"

typedef struct stoker_interpreter {
  size_t size;
  /* The plugin's functions, which last until the process ends. */
  stoker_status (*find)(const char* name, stoker_kind kind, const stoker_plugin** plugin,
                        stoker_error* error);
  /* On the main thread: runs the handlers of the signals that the interpreter has only noted. */
  void (*run_handlers)(void);

  /* On this signal, the interpreter appends its stacks to the file. Sent to `stacks_thread`, it
   * waits for the interpreter's lock, and ends with a NUL; any other thread writes them at once,
   * which is safe only while no Python code runs. */
  int32_t stacks_signal;
  int32_t stacks_thread;
  int32_t stacks_fd;

  /* Its own and its imported packages', as lines of a name, a space and a version. Valid until the
   * next call. */
  const char* (*versions)(void);

  /* Frees what nothing refers to any more, so that it is not taken for a leak. */
  void (*collect_garbage)(void);

  /* Adds the source files that the run may import later to its kept code (ipc/kept_code.hpp). */
  void (*keep_sources)(void);
} stoker_interpreter;

/* Plays a role until its end. */
__attribute__((visibility("default"))) int stoker_host_main(const char* role, uint32_t number,
                                                            int32_t supervisor,
                                                            const stoker_interpreter* interpreter);

#ifdef __cplusplus
}
#endif
#endif
