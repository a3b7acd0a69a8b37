/* A plugin's one export, and what all kinds of plugin have in common. */
#ifndef STOKER_ABI_ENTRY_H
#define STOKER_ABI_ENTRY_H

#include <stoker/abi/host.h>
#include <stoker/abi/lifecycle.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The version changes only if the host can no longer run plugins built on an earlier header. */
enum { STOKER_ABI_VERSION = 1 };

typedef int32_t stoker_kind;
enum {
  STOKER_KIND_DATASET = 1,
  STOKER_KIND_MODEL = 2,
  STOKER_KIND_HOOK = 3,
  STOKER_KIND_TRACKER = 4,
  STOKER_KIND_TRANSFORM = 5
};

/* This struct, and all that it points to, must be static. */
typedef struct stoker_plugin {
  size_t size;
  uint32_t abi_version; /* STOKER_ABI_VERSION */
  const char* name;     /* the library's file name, without ".so" */
  const char* version;  /* the author's own; may be NULL */
  const char* help;     /* one sentence; may be NULL */
  size_t option_count;
  const stoker_option* const* options;

  /* After a failure there is no instance, and `destroy` is not called. */
  stoker_status (*create)(const stoker_context* context, void** instance, stoker_error* error);
  void (*destroy)(void* instance); /* may be NULL */

  const void* api;                            /* the kind's table, such as stoker_dataset_api */
  const void* (*extension)(const char* name); /* may be NULL */
  const stoker_lifecycle* lifecycle;          /* may be NULL */
} stoker_plugin;

/* Returns the library's plugin of this kind, or NULL. The host calls this any number of times, in
 * any process, so it must do no other work. */
__attribute__((visibility("default"))) const stoker_plugin* stoker_plugin_entry(stoker_kind kind);

#ifdef __cplusplus
}
#endif
#endif
