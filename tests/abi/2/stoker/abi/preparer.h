/* A dataset, model or hook offers stoker_plugin.extension(STOKER_PREPARER_EXTENSION) for work that
 * is done once, before any instance, such as a download or training a tokenizer.
 *
 * Each launch calls it in the probe of each node, table by table, with a context that has no `run`.
 * It should skip what is already there, and give a file its name only once the file is complete.
 * The texts that it returns must stay valid until the next call. */
#ifndef STOKER_ABI_PREPARER_H
#define STOKER_ABI_PREPARER_H

#include <stoker/abi/host.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STOKER_PREPARER_EXTENSION "stoker.preparer/1"

typedef struct stoker_preparer {
  size_t size;

  /* Optional. Only one of a user's runs at a time prepares under a lock name. *name starts as the
   * plugin's name. Set it to NULL if there is nothing to prepare. */
  stoker_status (*lock_name)(const stoker_context* context, const char** name, stoker_error* error);

  /* May set *result, which stoker_host.prepared returns. A run keeps its first result. */
  stoker_status (*prepare)(const stoker_context* context, const char** result, stoker_error* error);
} stoker_preparer;

#ifdef __cplusplus
}
#endif
#endif
