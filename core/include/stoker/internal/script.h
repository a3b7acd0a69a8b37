/* This is between the core and its own Python package. It is not ABI: any release may change it.
 *
 * Each Python process of a script shows what it does in a stoker_script_status, which lies on the
 * supervisor's board. Anything longer goes into the script's messages, as lines of JSON that
 * supervisor/script/messages.hpp lists. */
#ifndef STOKER_INTERNAL_SCRIPT_H
#define STOKER_INTERNAL_SCRIPT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A process becomes a rank when it updates weights, iterates a DataLoader or joins a process
 * group. A loader is a DataLoader's worker. */
enum { STOKER_SCRIPT_HELPER = 0, STOKER_SCRIPT_RANK = 1, STOKER_SCRIPT_LOADER = 2 };

/* These say what the main thread does. */
enum {
  STOKER_SCRIPT_RUNNING = 0,
  STOKER_SCRIPT_READING = 1,
  STOKER_SCRIPT_WAITING_FOR_DATA = 2,
  STOKER_SCRIPT_IDLE = 3
};

/* The longer a script goes without progress, the more closely its processes watch themselves. */
enum { STOKER_WATCH_NOTHING = 0, STOKER_WATCH_STACKS = 1, STOKER_WATCH_VARIABLES = 2 };

typedef struct stoker_script_status {
  size_t size;

  /* The process writes this group of fields. */
  int32_t role;
  int32_t rank;   /* its own, or that of the process that has started it */
  int32_t worker; /* a loader's id */
  int32_t activity;
  int32_t is_replaceable; /* a loader that its rank starts anew if it dies */
  int32_t is_command;     /* a root that is the command itself, and has not come from an exec */
  uint64_t sample;        /* one more than the index that such a loader is reading, or 0 */
  uint64_t step;
  uint64_t progress; /* changes with each step, batch and logged value */
  /* These three begin at its first update. */
  uint64_t timed_steps;
  double timed_seconds;
  double data_seconds;
  uint32_t own_handlers;     /* a bit for each signal that the user's own code handles */
  int32_t inherits_handlers; /* the one that saves was installed before this process was forked */
  int32_t is_saving;         /* its part of a checkpoint */
  int32_t observer_thread;   /* answers requests for stacks, as interpreter.h describes */

  /* The process writes this group while it is watched. */
  uint64_t motion; /* changes when the stacks of the foreground threads change */
  uint64_t collectives;
  int32_t foreground_threads[32]; /* the threads that the program waits for; 0 ends the list */
  char place[400];                /* such as "at train.py:12 in main" */
  double place_time;              /* when it was last confirmed, by CLOCK_MONOTONIC */
  char collective[40];            /* the function of torch.distributed that it is in, if any */

  /* The supervisor and the agent write this group. */
  uint64_t save_request; /* changes when a checkpoint is wanted, at save_step or later */
  uint64_t save_step;
  uint64_t previous_save_step; /* a rank that has yet to reach it saves there too */
  uint64_t snapshot_request;   /* the number of a snapshot that is wanted, likewise */
  uint64_t snapshot_step;
  int32_t is_held; /* a step is being chosen, and the rank must not pass a chance to save */
  int32_t stops_after_save;
  int32_t watch;
  int32_t stop_signal;  /* the signal by which the supervisor stops this process */
  int32_t has_got_stop; /* that signal has come, and its handler was called */
  int32_t holds_exit;   /* it must not exit until its launchers have got that signal too */
  int32_t is_launcher;  /* it doesn't train, but has started a process that does */
  int32_t messages_fd;
  int32_t stacks_fd;
} stoker_script_status;

/* Makes this process part of the run. A forked child must call it again. Returns NULL outside a
 * run, and if the board is full. */
__attribute__((visibility("default"))) stoker_script_status* stoker_join_script(
    int32_t stacks_signal);

/* Ends this process if the supervisor is gone. Only a root gets a signal for that. */
__attribute__((visibility("default"))) void stoker_end_if_orphaned(void);

#ifdef __cplusplus
}
#endif

#endif
