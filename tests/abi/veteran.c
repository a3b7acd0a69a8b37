/* A plugin of every kind, which is built against each release's headers, and never changes.
 * The dataset gives its indices, the transform doubles them, and the model adds them up. */
#include <stdio.h>
#include <stdlib.h>
#include <stoker/plugin.h>
#include <string.h>

typedef struct veteran {
  const stoker_host* host;
  double total;
} veteran;

static const stoker_field number = {
    .size = sizeof(number), .name = "x", .layout = STOKER_DENSE, .dtype = {kDLFloat, 64, 1}};

static stoker_status create(const stoker_context* context, void** instance, stoker_error* error) {
  const double start = stoker_value_find(context->options, "start")->real;
  veteran* self = start >= 0 ? malloc(sizeof(veteran)) : NULL;
  if (self == NULL) {
    error->set(error, "it can't start there", "start");
    return STOKER_BAD_INPUT;
  }
  *self = (veteran){context->host, start};
  *instance = self;
  return STOKER_OK;
}

static stoker_status describe_set(void* self, const stoker_dataset_info** info,
                                  stoker_error* error) {
  static const stoker_field* const fields[] = {&number};
  static const stoker_dataset_info set = {
      .size = sizeof(set), .samples = 8, .field_count = 1, .fields = fields};
  (void)self, (void)error;
  *info = &set;
  return STOKER_OK;
}

static stoker_status read_index(void* self, stoker_sample* sample, stoker_error* error) {
  (void)self, (void)error;
  *(double*)sample->dense[0] = (double)sample->index;
  return STOKER_OK;
}

static stoker_status describe_double(void* self, const stoker_field* input,
                                     const stoker_field** output, stoker_error* error) {
  (void)self, (void)input, (void)error;
  *output = &number;
  return STOKER_OK;
}

static stoker_status double_it(void* self, stoker_edit* edit, stoker_error* error) {
  void* result = NULL;
  (void)self;
  const stoker_status status = edit->allocate(edit, edit->shape, &result, error);
  if (status == STOKER_OK) {
    *(double*)result = 2 * *(const double*)edit->input;
  }
  return status;
}

static stoker_status add_up(void* instance, const stoker_batch* batch, stoker_report* report,
                            stoker_error* error) {
  veteran* self = instance;
  (void)error;
  for (uint64_t row = 0; row < batch->rows; ++row) {
    self->total += ((const double*)batch->columns[0]->values->data)[row];
  }
  report->add(report, "loss", self->total, 1);
  return STOKER_OK;
}

static stoker_status add_epoch(void* instance, const stoker_clock* clock, stoker_error* error) {
  veteran* self = instance;
  (void)error;
  self->total += (double)clock->epoch;
  self->host->log_scalar(self->host, "epochs", self->total);
  return STOKER_OK;
}

static stoker_status save_total(void* self, stoker_state_writer* writer, stoker_error* error) {
  const DLTensor total = {
      .data = &((veteran*)self)->total, .device = {kDLCPU, 0}, .dtype = number.dtype};
  return writer->put(writer, "model", "total", &total, error);
}

static stoker_status load_total(void* self, stoker_state_reader* reader, stoker_error* error) {
  (void)error;
  memcpy(&((veteran*)self)->total, reader->get(reader, "model", "total")->data, sizeof(double));
  return STOKER_OK;
}

static stoker_status print_metrics(void* self, const stoker_event* const* events, size_t count,
                                   stoker_error* error) {
  (void)self, (void)error;
  for (size_t at = 0; at < count; ++at) {
    if (events[at]->kind == STOKER_EVENT_METRIC) {
      printf("tracked %s %g\n", events[at]->name, events[at]->value);
    }
  }
  return fflush(stdout) == 0 ? STOKER_OK : STOKER_RETRY;
}

const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  static const stoker_option start = {
      .size = sizeof(start), .name = "start", .type = STOKER_OPTION_REAL, .default_value = "0"};
  static const stoker_option* const options[] = {&start};
  static const stoker_dataset_api dataset = {
      .size = sizeof(dataset), .describe = describe_set, .read = read_index};
  static const stoker_model_api model = {
      .size = sizeof(model), .train = add_up, .save = save_total, .load = load_total};
  static const stoker_hook_api hook = {
      .size = sizeof(hook), .after_epoch = add_epoch, .save = save_total, .load = load_total};
  static const stoker_tracker_api tracker = {.size = sizeof(tracker), .deliver = print_metrics};
  static const stoker_transform_api transform = {
      .size = sizeof(transform), .describe = describe_double, .apply = double_it};
  static const void* const tables[] = {&dataset, &model, &hook, &tracker, &transform};
  static stoker_plugin plugins[STOKER_KIND_TRANSFORM];
  if (kind < STOKER_KIND_DATASET || kind > STOKER_KIND_TRANSFORM) {
    return NULL;
  }
  plugins[kind - 1] = (stoker_plugin){.size = sizeof(stoker_plugin),
                                      .abi_version = STOKER_ABI_VERSION,
                                      .name = "veteran",
                                      .option_count = 1,
                                      .options = options,
                                      .create = create,
                                      .destroy = free,
                                      .api = tables[kind - 1]};
  return &plugins[kind - 1];
}
