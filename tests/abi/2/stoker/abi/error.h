/* Errors cross the boundary as a status plus text. */
#ifndef STOKER_ABI_ERROR_H
#define STOKER_ABI_ERROR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t stoker_status;
enum {
  STOKER_OK = 0,
  STOKER_BAD_INPUT = 1, /* permanent: the user must fix the config or the data */
  STOKER_FAILED = 2,    /* permanent: anything else */
  STOKER_RETRY = 3,     /* the same work may succeed in a fresh process */
  STOKER_REFUSED = 4    /* permanent: a tracker's server will never take these events */
};

/* The caller owns the stoker_error that it passes to a function. */
typedef struct stoker_error {
  size_t size;
  /* Call before returning a status other than STOKER_OK; both strings are copied. `text` names the
   * cause and the cure. `option` is NULL, or the plugin's option that is at fault, whose file and
   * line the host then adds. */
  void (*set)(struct stoker_error* self, const char* text, const char* option);
} stoker_error;

#ifdef __cplusplus
}
#endif
#endif
