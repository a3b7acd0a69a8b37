/* This is between the host and its own Python package. It is not ABI: any release may change it.
 *
 * A Python plugin's library declares only its name and options, so that they can be read without an
 * interpreter, and returns non-NULL for STOKER_INTERPRETED_EXTENSION. A process that needs the
 * plugin is started as the user's own interpreter, which loads the host and calls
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
  /* Gives the plugin's functions, which are valid until the process ends. */
  stoker_status (*find)(const char* name, stoker_kind kind, const stoker_plugin** plugin,
                        stoker_error* error);
  /* Runs the Python handlers of pending signals. Call it on the main thread. */
  void (*run_handlers)(void);

  /* When `stacks_thread` gets this signal, it waits for the GIL, and appends the interpreter's
   * stacks and a NUL to `stacks_fd`. On the signal before this one, any thread writes them at once,
   * which is safe only while no Python code runs. */
  int32_t stacks_signal;
  int32_t stacks_thread;
  int32_t stacks_fd;

  /* Returns a line "NAME VERSION" for the interpreter and for each imported package. The text is
   * valid until the next call. */
  const char* (*versions)(void);

  /* Frees what nothing refers to any more, so that it is not taken for a leak. */
  void (*collect_garbage)(void);

  /* Adds the source files that the run may import later to its kept code (ipc/kept_code.hpp). */
  void (*keep_sources)(void);

  /* Says that the process has done all its work, and was not stopped. */
  void (*note_completion)(void);
} stoker_interpreter;

/* Runs a process's role, such as "rank", to its end. */
__attribute__((visibility("default"))) int stoker_host_main(const char* role, uint32_t number,
                                                            int32_t supervisor,
                                                            const stoker_interpreter* interpreter);

#ifdef __cplusplus
}
#endif
#endif
