/* A model owns its weights, loss and optimizer. Each rank creates one instance. */
#ifndef STOKER_ABI_MODEL_H
#define STOKER_ABI_MODEL_H

#include <stoker/abi/batch.h>
#include <stoker/abi/hook.h>
#include <stoker/abi/host.h>
#include <stoker/abi/state.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct stoker_report {
  size_t size;
  /* A metric is a sum and a weight, never a mean, so that it adds up exactly over uneven batches
   * and ranks. The host puts the set's name before `name`. Training must report "loss". */
  void (*add)(struct stoker_report* self, const char* name, double sum, double weight);
  /* Says that the gradient was not finite, and that no update was made. */
  void (*not_finite)(struct stoker_report* self);

  /* The same two, for numbers on the rank's device: a sum and its weight; a flag that isn't 0. They
   * are copied in the stream's order and read a few steps later, so that nothing waits for them. */
  void (*add_from_device)(struct stoker_report* self, const char* name, const double* pair);
  void (*not_finite_if)(struct stoker_report* self, const int32_t* flag);
} stoker_report;

/* What a model makes of a batch, by name. Each batch that has rows must give the same names. Both
 * copy before they return. */
typedef struct stoker_outputs {
  size_t size;
  /* Contiguous real numbers, whose first axis is this rank's rows. They may be on its device. If
   * "class" is one int64 a row, the host adds the names of the training set's classes. */
  stoker_status (*put)(struct stoker_outputs* self, const char* name, const DLTensor* rows,
                       stoker_error* error);
  /* One UTF-8 text for each of those rows. */
  stoker_status (*put_texts)(struct stoker_outputs* self, const char* name, size_t count,
                             const char* const* texts, stoker_error* error);
} stoker_outputs;

typedef struct stoker_model_api {
  size_t size;

  /* Optional; called in the probe, without an instance. Says cheaply whether the options fit the
   * data. May set *metrics to a static, NULL-terminated list of all that `evaluate` reports,
   * against which the config is then checked. */
  stoker_status (*check)(const stoker_context* context, const char* const** metrics,
                         stoker_error* error);

  /* Required. One update. If the loss or the gradient is not finite, it must say so, on all ranks
   * alike, and if the run `skips_non_finite` leave the weights and the optimizer as they were. */
  stoker_status (*train)(void* instance, const stoker_batch* batch, stoker_report* report,
                         stoker_error* error);

  /* Required if the config has an evaluation set. Changes nothing that `train` depends on. The
   * sanity check calls it for one batch of each set at step 0, between two calls of `save`. */
  stoker_status (*evaluate)(void* instance, const stoker_batch* batch, stoker_report* report,
                            stoker_error* error);

  /* Required. `save` comes between batches; `load` right after `create`, on a resume. Together they
   * must continue bit for bit. */
  stoker_status (*save)(void* instance, stoker_state_writer* writer, stoker_error* error);
  stoker_status (*load)(void* instance, stoker_state_reader* reader, stoker_error* error);

  /* Optional. The libraries and kernels on which the bits of an update depend; a resume says when
   * this differs from its checkpoint's. Valid until the next call on the instance. */
  stoker_status (*numerics)(void* instance, const char** text, stoker_error* error);

  /* Optional; called in the probe, without an instance, for any device but the CPU. An error says
   * why it can't run there. Without it, the model runs only on the CPU. */
  stoker_status (*check_device)(DLDeviceType type, stoker_error* error);

  /* Says that it keeps several ranks' weights equal, as by an all-reduce of the gradient. Each rank
   * then reports on its own rows, and gets every batch, even if its share is empty. */
  int32_t spans_ranks;

  /* Says that it takes packed batches, and honours the run's `micro_batches`. */
  int32_t takes_packed;

  /* Optional; after an evaluation's last batch. Reports, in host memory, what only the whole set
   * can tell. Rank 0's report counts for all, and replaces any mean of the same name. */
  stoker_status (*end_evaluation)(void* instance, const stoker_set* set, const stoker_clock* clock,
                                  stoker_report* report, stoker_error* error);

  /* Optional. Whether it gathers something over an evaluation that `save` leaves out. One that a
   * checkpoint has interrupted then starts over, and hooks aren't shown its batches twice. */
  int32_t (*repeats_evaluations)(void* instance);

  /* Optional; as for a hook, and before the hooks. */
  stoker_status (*after_evaluation)(void* instance, const stoker_evaluation* evaluation,
                                    stoker_error* error);
  stoker_status (*after_epoch)(void* instance, const stoker_clock* clock, stoker_error* error);

  /* Optional; for `stoker predict`, in the place of `evaluate`. The main output comes first. */
  stoker_status (*predict)(void* instance, const stoker_batch* batch, stoker_outputs* outputs,
                           stoker_error* error);

  /* Says that `create` starts from the context's `weights`, if there are any. */
  int32_t takes_weights;
} stoker_model_api;

#ifdef __cplusplus
}
#endif
#endif
