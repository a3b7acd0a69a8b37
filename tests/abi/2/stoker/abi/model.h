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

  /* These are `add` and `not_finite` for numbers on the rank's device: {sum, weight}, or a nonzero
   * flag. The host copies them in stream order and reads them a few steps later, so nothing
   * waits. */
  void (*add_from_device)(struct stoker_report* self, const char* name, const double* pair);
  void (*not_finite_if)(struct stoker_report* self, const int32_t* flag);
} stoker_report;

/* A model puts its named outputs for a batch here. Each batch that has rows must give the same
 * names. Both functions copy their data before they return. */
typedef struct stoker_outputs {
  size_t size;
  /* Takes contiguous real numbers whose first axis is this rank's rows. They may be on the rank's
   * device. If "class" is one int64 per row, the host adds the training set's class names. */
  stoker_status (*put)(struct stoker_outputs* self, const char* name, const DLTensor* rows,
                       stoker_error* error);
  /* Takes one UTF-8 text for each of this rank's rows. */
  stoker_status (*put_texts)(struct stoker_outputs* self, const char* name, size_t count,
                             const char* const* texts, stoker_error* error);
} stoker_outputs;

typedef struct stoker_model_api {
  size_t size;

  /* Optional; called in the probe, without an instance. Checks cheaply whether the options fit the
   * data. It may set *metrics to a static, NULL-terminated list of all metrics that `evaluate`
   * reports. The host then checks the config against that list. */
  stoker_status (*check)(const stoker_context* context, const char* const** metrics,
                         stoker_error* error);

  /* Required. Makes one update. If the loss or the gradient is not finite, all ranks must report
   * that, and if the run `skips_non_finite`, leave the weights and the optimizer unchanged. */
  stoker_status (*train)(void* instance, const stoker_batch* batch, stoker_report* report,
                         stoker_error* error);

  /* Required if the config has an evaluation set. Changes nothing that `train` depends on. The
   * sanity check calls it for one batch of each set at step 0, between two calls of `save`. */
  stoker_status (*evaluate)(void* instance, const stoker_batch* batch, stoker_report* report,
                            stoker_error* error);

  /* Required. The host calls `save` between batches, and `load` right after `create` on a resume.
   * Training must then continue bit for bit. */
  stoker_status (*save)(void* instance, stoker_state_writer* writer, stoker_error* error);
  stoker_status (*load)(void* instance, stoker_state_reader* reader, stoker_error* error);

  /* Optional. Names the libraries and kernels that an update's bits depend on. A resume reports a
   * change from its checkpoint's text. The text is valid until the next call on the instance. */
  stoker_status (*numerics)(void* instance, const char** text, stoker_error* error);

  /* Optional; called in the probe, without an instance, for any device but the CPU. An error says
   * why the model can't run there. Without this function, the model runs only on the CPU. */
  stoker_status (*check_device)(DLDeviceType type, stoker_error* error);

  /* Set this if the model keeps several ranks' weights equal, such as by an all-reduce of the
   * gradient. Each rank then reports on its own rows, and gets every batch, even an empty share. */
  int32_t spans_ranks;

  /* Set this if the model takes packed batches, and honours the run's `micro_batches`. */
  int32_t takes_packed;

  /* Optional; called after an evaluation's last batch. Reports, in host memory, metrics that need
   * the whole set. Rank 0's report counts for all ranks, and replaces any mean of the same name. */
  stoker_status (*end_evaluation)(void* instance, const stoker_set* set, const stoker_clock* clock,
                                  stoker_report* report, stoker_error* error);

  /* Optional. Says whether an evaluation gathers something that `save` leaves out. If so, an
   * evaluation that a checkpoint interrupted starts over, and hooks don't see its batches twice. */
  int32_t (*repeats_evaluations)(void* instance);

  /* Optional. These work as in abi/hook.h, and are called before the hooks'. */
  stoker_status (*after_evaluation)(void* instance, const stoker_evaluation* evaluation,
                                    stoker_error* error);
  stoker_status (*after_epoch)(void* instance, const stoker_clock* clock, stoker_error* error);

  /* Optional. `stoker predict` calls this instead of `evaluate`. Put the main output first. */
  stoker_status (*predict)(void* instance, const stoker_batch* batch, stoker_outputs* outputs,
                           stoker_error* error);

  /* Set this if `create` starts from the context's `weights`, when there are any. */
  int32_t takes_weights;

  /* Optional; `stoker export` calls this after `load`. It writes files into the empty `folder`, or
   * puts the whole weights into the group "model", which becomes the folder's model.safetensors.
   * Without this function, the host exports the checkpoint's group "model". */
  stoker_status (*export_weights)(void* instance, const char* folder, stoker_state_writer* writer,
                                  stoker_error* error);

  /* Optional; called on rank 0 before step 1. Estimates the size of a later checkpoint over all
   * ranks, so that the host can tell early whether the disk has room. */
  stoker_status (*checkpoint_bytes)(void* instance, uint64_t* bytes, stoker_error* error);

  /* Set this if the model honours the run's `micro_batches`, though it takes no packed batches. */
  int32_t takes_micro_batches;
} stoker_model_api;

#ifdef __cplusplus
}
#endif
#endif
