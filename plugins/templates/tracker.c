/* Appends each metric to a file. One may come twice, and then has the same `seq` and name. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <stoker/plugin.h>
#include <string.h>

typedef struct MyPlugin {
  const char* name;
  char path[4096];
} MyPlugin;

static stoker_status create(const stoker_context* context, void** instance, stoker_error* error) {
  MyPlugin* self = calloc(1, sizeof(MyPlugin));
  if (self == NULL) {
    error->set(error, "out of memory", NULL);
    return STOKER_RETRY;
  }
  self->name = stoker_value_find(context->options, "file")->text;
  *instance = self;
  return STOKER_OK;
}

static stoker_status open_run(void* instance, const stoker_tracked_run* run, stoker_error* error) {
  MyPlugin* self = instance;
  const int length = snprintf(self->path, sizeof(self->path), "%s/%s", run->folder, self->name);
  if (length < 0 || length >= (int)sizeof(self->path)) {
    error->set(error, "the path is too long; shorten it", "file");
    return STOKER_BAD_INPUT;
  }
  return STOKER_OK;
}

/* The events count as delivered once this returns STOKER_OK. */
static stoker_status deliver(void* instance, const stoker_event* const* events, size_t count,
                             stoker_error* error) {
  FILE* file = fopen(((MyPlugin*)instance)->path, "a");
  int is_written = file != NULL;
  for (size_t at = 0; is_written && at < count; ++at) {
    const stoker_event* event = events[at];
    if (event->kind == STOKER_EVENT_METRIC) {
      is_written = fprintf(file, "%" PRIu64 " %" PRIu64 " %.17g %s\n", event->seq, event->step,
                           event->value, event->name) > 0;
    }
  }
  if (file == NULL || fclose(file) != 0 || !is_written) {
    error->set(error, strerror(errno), "file");
    return STOKER_RETRY;
  }
  return STOKER_OK;
}

const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  static const stoker_option file = {.size = sizeof(file),
                                     .name = "file",
                                     .help = "The name of the file to write, in the run's folder.",
                                     .type = STOKER_OPTION_TEXT,
                                     .default_value = "metrics.txt"};
  static const stoker_option* const options[] = {&file};
  static const stoker_tracker_api api = {.size = sizeof(api), .open = open_run, .deliver = deliver};
  static const stoker_plugin plugin = {.size = sizeof(plugin),
                                       .abi_version = STOKER_ABI_VERSION,
                                       .name = "my_plugin",
                                       .option_count = 1,
                                       .options = options,
                                       .create = create,
                                       .destroy = free,
                                       .api = &api};
  return kind == STOKER_KIND_TRACKER ? &plugin : NULL;
}
