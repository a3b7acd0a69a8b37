/* A hook follows training from inside each rank. Hooks run in the config's order, and every
 * function is optional. */
#ifndef STOKER_ABI_HOOK_H
#define STOKER_ABI_HOOK_H

#include <stoker/abi/batch.h>
#include <stoker/abi/host.h>
#include <stoker/abi/state.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct stoker_metric {
  size_t size;
  const char* name; /* the full name, such as "valid/loss" */
  double value;
} stoker_metric;

typedef struct stoker_evaluation {
  size_t size;
  const stoker_set* set;
  const stoker_clock* clock;
  size_t metric_count;
  const stoker_metric* const* metrics;
} stoker_evaluation;

typedef struct stoker_hook_api {
  size_t size;

  /* Called in the probe, without an instance. Checks cheaply whether the options fit the run. */
  stoker_status (*check)(const stoker_context* context, stoker_error* error);

  /* Called after the model has run a batch of any set. */
  stoker_status (*after_batch)(void* instance, const stoker_batch* batch, stoker_error* error);

  /* Called after a whole set has been evaluated. */
  stoker_status (*after_evaluation)(void* instance, const stoker_evaluation* evaluation,
                                    stoker_error* error);

  /* Called after an epoch's last step and its evaluations, and before its checkpoint. */
  stoker_status (*after_epoch)(void* instance, const stoker_clock* clock, stoker_error* error);

  /* These work as a model's do. `load` is skipped if the checkpoint has nothing for this hook. */
  stoker_status (*save)(void* instance, stoker_state_writer* writer, stoker_error* error);
  stoker_status (*load)(void* instance, stoker_state_reader* reader, stoker_error* error);
} stoker_hook_api;

#ifdef __cplusplus
}
#endif
#endif
