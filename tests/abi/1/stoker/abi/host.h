/* What the host offers to a plugin instance. */
#ifndef STOKER_ABI_HOST_H
#define STOKER_ABI_HOST_H

#include <stoker/abi/error.h>
#include <stoker/abi/options.h>
#include <stoker/abi/run.h>
#include <stoker/abi/state.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t stoker_log_level;
enum { STOKER_LOG_INFO = 1, STOKER_LOG_WARNING = 2 };

typedef struct stoker_buffer {
  size_t size;
  /* Keeps the contents, which may move: *data is their new, page-aligned address. */
  stoker_status (*resize)(struct stoker_buffer* self, size_t bytes, void** data,
                          stoker_error* error);
} stoker_buffer;

typedef stoker_status (*stoker_build_fn)(void* context, stoker_buffer* buffer, stoker_error* error);

typedef struct stoker_command {
  size_t size;
  const char* const* arguments;   /* NULL-terminated; the first is looked up in PATH */
  const char* const* environment; /* NULL, or "NAME=value" to add, NULL-terminated */
  /* Its stdin, stdout and stderr. With -1, it reads nothing, and writes where the plugin does. */
  int32_t input, output, errors;
  /* With 0, it starts with HUP, INT, TERM, USR1 and USR2 blocked, so that a scheduler's signal to
   * every process doesn't end it before the run has saved. */
  int32_t takes_signals;
} stoker_command;

/* Valid until the instance is destroyed. */
typedef struct stoker_host {
  size_t size;
  const char* table; /* the instance's table in the config, as "data.train" */
  uint32_t rank;     /* in a loader, the one that it serves */
  uint32_t ranks;
  uint32_t threads;    /* how many the instance may keep busy */
  uint64_t random_key; /* a function of the seed and `table`, the same in every process */

  const void* (*extension)(const struct stoker_host* self, const char* name);

  /* To the terminal and the journal; of other ranks than the first, only warnings. Any thread. */
  void (*log)(const struct stoker_host* self, stoker_log_level level, const char* text);

  /* Says that long work is getting on, which restarts its deadline. Any thread, but only when work
   * has advanced: a timer that calls it hides a hang. */
  void (*progress)(const struct stoker_host* self);

  /* Bytes that are built once and mapped read-only, until the process ends. What a dataset asks for
   * in `create` is built before any loader starts and shared by all; other requests stay private
   * to their process. `key` must cover all that `build` depends on. `build` must not call this. */
  stoker_status (*cache)(const struct stoker_host* self, const char* key, stoker_build_fn build,
                         void* context, const void** data, size_t* bytes, stoker_error* error);

  /* Models and hooks, during a call from the host's main thread: makes the present step the last.
   * The run evaluates, saves and counts as completed. One rank's call is enough. On several ranks,
   * a call during a batch takes a step to reach them all, and makes the next one the last. */
  void (*finish_early)(const struct stoker_host* self, const char* reason);

  /* Starts a helper program without a fork. It is an ordinary child
   * process, for the plugin to wait for. The host kills it if it outlives this process. Any
   * thread. */
  stoker_status (*spawn)(const struct stoker_host* self, const stoker_command* command,
                         int32_t* pid, stoker_error* error);

  /* For the journal and the trackers, at the step in hand. Any thread. A rank's scalars are
   * metrics; a loader's come at no certain step, and so only reach the trackers. These four log
   * only for rank 0 and its loaders. */
  void (*log_scalar)(const struct stoker_host* self, const char* name, double value);
  stoker_status (*log_text)(const struct stoker_host* self, const char* name, const char* text,
                            stoker_error* error);
  /* These two write a copy into the run's folder before they return. An image is rows of pixels,
   * with 1 (grey), 3 (RGB) or 4 (RGBA) channels. */
  stoker_status (*log_image)(const struct stoker_host* self, const char* name,
                             const uint8_t* pixels, uint32_t height, uint32_t width,
                             uint32_t channels, stoker_error* error);
  stoker_status (*log_file)(const struct stoker_host* self, const char* name, const char* path,
                            stoker_error* error);

  uint64_t seed;       /* the config's own, for a library that users are used to seeding with it */
  uint32_t local_rank; /* among the ranks of its node */
  uint32_t local_ranks;
  /* The rank's. A dataset that wants to compute there opens it itself, in each loader. */
  DLDevice device;
  int32_t deterministic; /* runtime.deterministic: choose kernels that repeat bit for bit */

  /* What `prepare` has given for a table (abi/preparer.h), or NULL. Any thread. */
  const char* (*prepared)(const struct stoker_host* self, const char* table);

  /* For a dataset that looks at samples in `create`: names the one to blame for a crash or hang,
   * and UINT64_MAX afterwards. With 0, it is known to do that, and must not be read. */
  int32_t (*look_at)(const struct stoker_host* self, uint64_t index);
} stoker_host;

/* What the run is for. Unless it trains, the model is loaded from a checkpoint, and then only gets
 * batches of evaluation sets. To predict, those need no labels. */
typedef int32_t stoker_task;
enum { STOKER_TASK_TRAIN = 0, STOKER_TASK_EVALUATE = 1, STOKER_TASK_PREDICT = 2 };

/* What an instance is made from. All of it is valid until the instance is destroyed. */
typedef struct stoker_context {
  size_t size;
  const stoker_host* host;
  const stoker_value* options; /* a table: checked, with defaults filled in */
  const stoker_run* run;       /* for models and hooks; else NULL */
  int32_t may_pack;            /* for datasets: the model takes packed batches (abi/batcher.h) */
  /* For datasets: the config has transforms, padding or a budget, which need single samples. */
  int32_t wants_samples;
  /* For an evaluation set's dataset: the training set as its own dataset gives it, to conform to.
   * Else NULL. */
  const stoker_set* training;
  /* For a model that `takes_weights`, in a run that starts from model.weights: that file, as the
   * group "model". Valid only during `check` and `create`. Else NULL. */
  stoker_state_reader* weights;
  stoker_task task;
} stoker_context;

#ifdef __cplusplus
}
#endif
#endif
