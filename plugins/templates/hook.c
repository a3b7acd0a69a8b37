/* Logs the lowest value that a metric has had so far. */
#include <float.h>
#include <stdlib.h>
#include <stoker/plugin.h>
#include <string.h>

typedef struct MyPlugin {
  const stoker_host* host;
  const char* metric;
  double lowest;
} MyPlugin;

static stoker_status create(const stoker_context* context, void** instance, stoker_error* error) {
  MyPlugin* self = calloc(1, sizeof(MyPlugin));
  if (self == NULL) {
    error->set(error, "out of memory", NULL);
    return STOKER_RETRY;
  }
  *self = (MyPlugin){context->host, stoker_value_find(context->options, "metric")->text, DBL_MAX};
  *instance = self;
  return STOKER_OK;
}

static stoker_status after_evaluation(void* instance, const stoker_evaluation* evaluation,
                                      stoker_error* error) {
  MyPlugin* self = instance;
  (void)error;
  for (size_t at = 0; at < evaluation->metric_count; ++at) {
    const stoker_metric* metric = evaluation->metrics[at];
    if (strcmp(metric->name, self->metric) == 0) {
      self->lowest = metric->value < self->lowest ? metric->value : self->lowest;
      self->host->log_scalar(self->host, "lowest", self->lowest);
    }
  }
  return STOKER_OK;
}

static stoker_status save(void* instance, stoker_state_writer* writer, stoker_error* error) {
  const DLTensor lowest = {
      .data = &((MyPlugin*)instance)->lowest, .device = {kDLCPU, 0}, .dtype = {kDLFloat, 64, 1}};
  return writer->put(writer, "state", "lowest", &lowest, error);
}

static stoker_status load(void* instance, stoker_state_reader* reader, stoker_error* error) {
  const DLTensor* lowest = reader->get(reader, "state", "lowest");
  if (lowest == NULL || lowest->ndim != 0 || lowest->dtype.bits != 64) {
    error->set(error, "the checkpoint holds another hook's state under this name; rename it", NULL);
    return STOKER_BAD_INPUT;
  }
  memcpy(&((MyPlugin*)instance)->lowest, lowest->data, sizeof(double));
  return STOKER_OK;
}

const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  static const stoker_option metric = {.size = sizeof(metric),
                                       .name = "metric",
                                       .help = "The metric to watch.",
                                       .type = STOKER_OPTION_METRIC,
                                       .default_value = "valid/loss"};
  static const stoker_option* const options[] = {&metric};
  static const stoker_hook_api api = {
      .size = sizeof(api), .after_evaluation = after_evaluation, .save = save, .load = load};
  static const stoker_plugin plugin = {.size = sizeof(plugin),
                                       .abi_version = STOKER_ABI_VERSION,
                                       .name = "my_plugin",
                                       .option_count = 1,
                                       .options = options,
                                       .create = create,
                                       .destroy = free,
                                       .api = &api};
  return kind == STOKER_KIND_HOOK ? &plugin : NULL;
}
