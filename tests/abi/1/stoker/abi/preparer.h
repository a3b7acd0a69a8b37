/* Work that comes once, before any instance, such as a download or a tokenizer:
 * stoker_plugin.extension(STOKER_PREPARER_EXTENSION), of a dataset, model or hook.
 *
 * Each launch calls it in the probe of each node, table by table, with a context that has no `run`.
 * It should pass over what is there already, and give a file its name only once it is whole. The
 * texts that it hands back stay valid until the next call. */
#ifndef STOKER_ABI_PREPARER_H
#define STOKER_ABI_PREPARER_H

#include <stoker/abi/host.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STOKER_PREPARER_EXTENSION "stoker.preparer/1"

typedef struct stoker_preparer {
  size_t size;

  /* Optional. Of one user's runs, only one at a time prepares under a name. *name starts as the
   * plugin's; NULL says that there is nothing to prepare. */
  stoker_status (*lock_name)(const stoker_context* context, const char** name, stoker_error* error);

  /* May set *result, for stoker_host.prepared. A run keeps the first that it has got. */
  stoker_status (*prepare)(const stoker_context* context, const char** result, stoker_error* error);
} stoker_preparer;

#ifdef __cplusplus
}
#endif
#endif
