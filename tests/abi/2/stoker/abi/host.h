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
  /* Keeps the contents, but may move them. *data is their new, page-aligned address. */
  stoker_status (*resize)(struct stoker_buffer* self, size_t bytes, void** data,
                          stoker_error* error);
} stoker_buffer;

typedef stoker_status (*stoker_build_fn)(void* context, stoker_buffer* buffer, stoker_error* error);

typedef struct stoker_command {
  size_t size;
  const char* const* arguments;   /* NULL-terminated; the first is looked up in PATH */
  const char* const* environment; /* NULL, or "NAME=value" to add, NULL-terminated */
  /* These become its stdin, stdout and stderr. -1 means no input, or the plugin's own output. */
  int32_t input, output, errors;
  /* If this is 0, the program starts with HUP, INT, TERM, USR1 and USR2 blocked, so that a
   * scheduler's signal to every process doesn't end the program before the run has saved. */
  int32_t takes_signals;
} stoker_command;

/* This table is valid until the instance is destroyed. */
typedef struct stoker_host {
  size_t size;
  const char* table; /* the instance's table in the config, such as "data.train" */
  uint32_t rank;     /* in a loader, the rank that it serves */
  uint32_t ranks;
  uint32_t threads;    /* how many the instance may keep busy */
  uint64_t random_key; /* a function of the seed and `table`, the same in every process */

  const void* (*extension)(const struct stoker_host* self, const char* name);

  /* Logs to the terminal and the journal, from any thread. Ranks above 0 log only warnings. */
  void (*log)(const struct stoker_host* self, stoker_log_level level, const char* text);

  /* Reports that long work is advancing, which restarts its deadline. Call it from any thread, but
   * only when work has advanced: a timer that calls it hides a hang. */
  void (*progress)(const struct stoker_host* self);

  /* Gives bytes that are built once, and mapped read-only until the process ends. What a dataset
   * asks for in `create` is built before any loader starts, and shared by all. Other entries are
   * private to a process. `key` must cover all inputs of `build`, which must not call this. */
  stoker_status (*cache)(const struct stoker_host* self, const char* key, stoker_build_fn build,
                         void* context, const void** data, size_t* bytes, stoker_error* error);

  /* Makes the current step the last: the run evaluates, saves and counts as completed. Models and
   * hooks may call this during a call from the host's main thread. One rank's call is enough. On
   * several ranks, a call during a batch reaches them all a step later, and that step is last. */
  void (*finish_early)(const struct stoker_host* self, const char* reason);

  /* Starts a helper program without a fork, from any thread. The helper is an ordinary child
   * process, for the plugin to wait for. The host kills a helper that outlives this process. */
  stoker_status (*spawn)(const struct stoker_host* self, const stoker_command* command,
                         int32_t* pid, stoker_error* error);

  /* The four log_ functions write to the journal and the trackers, at the current step, from any
   * thread. They log only on rank 0 and its loaders. A rank's scalars are metrics. A loader's
   * scalars have no certain step, so they only reach the trackers. */
  void (*log_scalar)(const struct stoker_host* self, const char* name, double value);
  stoker_status (*log_text)(const struct stoker_host* self, const char* name, const char* text,
                            stoker_error* error);
  /* `log_image` and `log_file` write a copy into the run's folder before they return. An image is
   * rows of pixels, with 1 (grey), 3 (RGB) or 4 (RGBA) channels. */
  stoker_status (*log_image)(const struct stoker_host* self, const char* name,
                             const uint8_t* pixels, uint32_t height, uint32_t width,
                             uint32_t channels, stoker_error* error);
  stoker_status (*log_file)(const struct stoker_host* self, const char* name, const char* path,
                            stoker_error* error);

  uint64_t seed;       /* the config's seed, for libraries that users expect to seed with it */
  uint32_t local_rank; /* among the ranks of its node */
  uint32_t local_ranks;
  /* This is the rank's device. A dataset that computes there opens it itself, in each loader. */
  DLDevice device;
  int32_t deterministic; /* runtime.deterministic: choose kernels that repeat bit for bit */

  /* Returns the result of a table's `prepare` (abi/preparer.h), or NULL. Any thread may call it. */
  const char* (*prepared)(const struct stoker_host* self, const char* table);

  /* A dataset that reads samples in `create` names here the sample to blame for a crash or hang,
   * and UINT64_MAX afterwards. Returns 0 for a sample known to do so, which must not be read. */
  int32_t (*look_at)(const struct stoker_host* self, uint64_t index);
} stoker_host;

/* The task is what the run is for. To evaluate or predict, the model is loaded from a checkpoint,
 * and only gets batches of evaluation sets. To predict, those sets need no labels. To export, the
 * model is loaded on one CPU rank, and gets no batch. */
typedef int32_t stoker_task;
enum {
  STOKER_TASK_TRAIN = 0,
  STOKER_TASK_EVALUATE = 1,
  STOKER_TASK_PREDICT = 2,
  STOKER_TASK_EXPORT = 3
};

/* An instance is made from a context, all of which is valid until the instance is destroyed. */
typedef struct stoker_context {
  size_t size;
  const stoker_host* host;
  const stoker_value* options; /* a table: checked, with defaults filled in */
  const stoker_run* run;       /* for models and hooks; else NULL */
  int32_t may_pack;            /* for datasets: the model takes packed batches (abi/batcher.h) */
  /* For datasets: the config has transforms, padding or a budget, which need single samples. */
  int32_t wants_samples;
  /* An evaluation set's dataset should conform to this: the training set, as its own dataset gives
   * it. Other plugins get NULL. */
  const stoker_set* training;
  /* If the run starts from model.weights, a model that `takes_weights` reads that file here, as the
   * group "model". Otherwise this is NULL. It is valid only during `check` and `create`. A model
   * that leaves weights out of its checkpoints saves a group "frozen", and then gets these weights
   * before each `load` too. */
  stoker_state_reader* weights;
  stoker_task task;
  int64_t will_load; /* for models: `load` follows `create`, so initial values may be skipped */
} stoker_context;

#ifdef __cplusplus
}
#endif
#endif
