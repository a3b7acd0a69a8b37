/* A tracker follows the run's journal, in a process of its own. The host keeps its position, makes
 * the batches and retries. After any error, the host destroys the instance and makes a new one:
 *
 *   STOKER_RETRY     the same events come again, after a pause
 *   STOKER_REFUSED   the events come again in smaller batches, until the bad event is found; it
 *                    is reported, set aside, and tried again at the run's end and by `stoker sync`
 *   anything else    the user is told, and no event is skipped
 *
 * An event that has a file is set aside after any error but the first few STOKER_RETRY, so that a
 * broken store holds up nothing else. So an event may come twice, or late; `seq` and `name`
 * identify it. */
#ifndef STOKER_ABI_TRACKER_H
#define STOKER_ABI_TRACKER_H

#include <stoker/abi/error.h>
#include <stoker/abi/options.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Metrics and log lines come in batches, and other events alone. Ignore unknown kinds. */
typedef int32_t stoker_event_kind;
/* MODEL comes just before the run's END.
 * START comes again, with more settings, when a script's Trainer has told its hyperparameters. */
enum {
  STOKER_EVENT_START = 1,  /* a `run` or `resume`: the config as TOML `text`, and as `settings` */
  STOKER_EVENT_REWIND = 2, /* the steps after `step` will be made again */
  STOKER_EVENT_METRIC = 3, /* `name`, `value` */
  STOKER_EVENT_LOG = 4,    /* `text`; `name` is "info", "warning", "error" or "output" */
  STOKER_EVENT_TEXT = 5,   /* `name`, `text` */
  STOKER_EVENT_IMAGE = 6,  /* `name`, the `path` of a PNG, `width`, `height` */
  STOKER_EVENT_FILE = 7,   /* `name`, `path`; incident reports too */
  STOKER_EVENT_MODEL =
      8, /* a completed run's weights: `path`, `step`; `name` is "best" or "last" */
  STOKER_EVENT_ALERT = 9, /* `text`; `name` is "slow", or an incident's kind, like "hang" */
  STOKER_EVENT_END = 10   /* `name` is "completed", "stopped" or "failed"; `text` says why */
};

enum {
  /* This metric was already delivered before a rewind, with the same value. */
  STOKER_EVENT_IS_REPEAT = 1
};

/* Text that a kind doesn't use is "". */
typedef struct stoker_event {
  size_t size;
  stoker_event_kind kind;
  uint32_t flags;
  uint64_t seq; /* of its record in the journal */
  double time;  /* seconds since 1970 */
  uint64_t step;
  const char* name;
  double value;
  const char* text;
  const char* path;
  uint32_t width;
  uint32_t height;
  /* Only a START event has settings; other kinds have NULL. The keys are dotted, lists and tables
   * are TOML text, and secrets are left out. */
  const stoker_value* settings;
} stoker_event;

/* This struct is valid until the instance is destroyed. */
typedef struct stoker_tracked_run {
  size_t size;
  const char* id; /* unique to the run, and the same after a resume */
  const char* name;
  const char* folder;
  const char* host;
  const char* git_commit; /* may be "" */
  double started;

  /* Notes are stored with the tracker's position, if the call that makes them succeeds. `recall`
   * returns "" for an unknown key, and its result is valid until the next `remember`. */
  const char* (*recall)(const struct stoker_tracked_run* self, const char* key);
  void (*remember)(const struct stoker_tracked_run* self, const char* key, const char* text);

  void (*show_url)(const struct stoker_tracked_run* self, const char* url);
  /* Makes a live run save and stop. */
  void (*request_stop)(const struct stoker_tracked_run* self, const char* reason);

  const char* group; /* shared by runs that belong together, like a sweep's; may be "" */
} stoker_tracked_run;

/* `create` is also called in the probe, to check the options, and must not use the network. Text
 * that a function returns must stay valid until the next call on the instance. */
typedef struct stoker_tracker_api {
  size_t size;

  /* Optional. Names the destination, such as a server and project. Each has its own position. */
  stoker_status (*destination)(void* instance, const char** text, stoker_error* error);

  /* Optional; for `stoker check --online`. Tries the server, the credentials and an upload,
   * removes what it has made, and says what it found. */
  stoker_status (*check)(void* instance, const char** text, stoker_error* error);

  /* Optional; called before an instance's first events. */
  stoker_status (*open)(void* instance, const stoker_tracked_run* run, stoker_error* error);

  /* Required. The events count as delivered once this returns. */
  stoker_status (*deliver)(void* instance, const stoker_event* const* events, size_t count,
                           stoker_error* error);

  /* Optional; called every two seconds in a live run, once its latest START is delivered. */
  stoker_status (*poll)(void* instance, stoker_error* error);

  /* Optional, for uploads that may be slow. A second instance, on a thread of its own, gets each
   * START, TEXT, IMAGE, FILE and MODEL here, which `deliver` gets too. It is opened with the first
   * instance's notes, and its own are not stored. An END waits for it for a few seconds only. */
  stoker_status (*upload)(void* instance, const stoker_event* event, stoker_error* error);

  /* Set this if events are safe only once an END has been delivered, as with a library that sends
   * in the background. A new instance then gets every event since the last END, and none is set
   * aside. */
  int32_t buffers_until_end;
} stoker_tracker_api;

#ifdef __cplusplus
}
#endif
#endif
