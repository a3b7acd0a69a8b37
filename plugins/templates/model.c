/* Linear regression of y on x, by gradient descent. */
#include <math.h>
#include <stdlib.h>
#include <stoker/plugin.h>
#include <string.h>

typedef struct MyPlugin {
  double lr;
  int64_t features;
  double numbers[]; /* the weights, and then their gradient */
} MyPlugin;

static int holds_floats(const stoker_field* field) {
  return field->layout == STOKER_DENSE && field->dtype.code == kDLFloat && field->dtype.bits == 32;
}

static stoker_status create(const stoker_context* context, void** instance, stoker_error* error) {
  const stoker_set* set = context->run->sets[0];
  if (set->field_count != 2 || !holds_floats(set->fields[0]) || set->fields[0]->ndim != 1 ||
      !holds_floats(set->fields[1])) {
    error->set(error, "it needs two float32 fields: a row of numbers, and one to predict", NULL);
    return STOKER_BAD_INPUT;
  }
  const int64_t features = set->fields[0]->shape[0];
  MyPlugin* self = calloc(1, sizeof(MyPlugin) + 2 * (size_t)features * sizeof(double));
  if (self == NULL) {
    error->set(error, "out of memory", NULL);
    return STOKER_RETRY;
  }
  self->lr = stoker_value_find(context->options, "lr")->real;
  self->features = features;
  *instance = self;
  return STOKER_OK;
}

/* Reports the loss as a sum and a weight. Returns that sum, and leaves its gradient. */
static double measure(MyPlugin* self, const stoker_batch* batch, stoker_report* report) {
  const float* x = batch->columns[0]->host_values;
  const float* y = batch->columns[1]->host_values;
  double* gradient = self->numbers + self->features;
  memset(gradient, 0, (size_t)self->features * sizeof(double));
  double loss = 0;
  for (uint64_t row = 0; row < batch->rows; ++row, x += self->features) {
    double miss = -y[row];
    for (int64_t at = 0; at < self->features; ++at) {
      miss += self->numbers[at] * x[at];
    }
    for (int64_t at = 0; at < self->features; ++at) {
      gradient[at] += 2 * miss * x[at];
    }
    loss += miss * miss;
  }
  report->add(report, "loss", loss, (double)batch->rows);
  return loss;
}

static stoker_status evaluate(void* instance, const stoker_batch* batch, stoker_report* report,
                              stoker_error* error) {
  (void)error;
  measure(instance, batch, report);
  return STOKER_OK;
}

static stoker_status train(void* instance, const stoker_batch* batch, stoker_report* report,
                           stoker_error* error) {
  MyPlugin* self = instance;
  (void)error;
  if (!isfinite(measure(self, batch, report))) {
    report->not_finite(report);
    return STOKER_OK;
  }
  for (int64_t at = 0; at < self->features && batch->rows > 0; ++at) {
    self->numbers[at] -= self->lr * self->numbers[self->features + at] / (double)batch->rows;
  }
  return STOKER_OK;
}

/* Everything that a later step reads, so that a resume continues bit for bit. */
static stoker_status save(void* instance, stoker_state_writer* writer, stoker_error* error) {
  MyPlugin* self = instance;
  const DLTensor weights = {.data = self->numbers,
                            .device = {kDLCPU, 0},
                            .ndim = 1,
                            .dtype = {kDLFloat, 64, 1},
                            .shape = &self->features};
  return writer->put(writer, "model", "weights", &weights, error);
}

static stoker_status load(void* instance, stoker_state_reader* reader, stoker_error* error) {
  MyPlugin* self = instance;
  const DLTensor* weights = reader->get(reader, "model", "weights");
  if (weights == NULL || weights->ndim != 1 || weights->shape[0] != self->features ||
      weights->dtype.bits != 64) {
    error->set(error, "the checkpoint has no weights of this shape; start a new run", NULL);
    return STOKER_BAD_INPUT;
  }
  memcpy(self->numbers, weights->data, (size_t)self->features * sizeof(double));
  return STOKER_OK;
}

const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  static const stoker_option lr = {.size = sizeof(lr),
                                   .name = "lr",
                                   .help = "The learning rate.",
                                   .type = STOKER_OPTION_REAL,
                                   .default_value = "0.01",
                                   .flags = STOKER_OPTION_IS_RESUMABLE};
  static const stoker_option* const options[] = {&lr};
  static const stoker_model_api api = {
      .size = sizeof(api), .train = train, .evaluate = evaluate, .save = save, .load = load};
  static const stoker_plugin plugin = {.size = sizeof(plugin),
                                       .abi_version = STOKER_ABI_VERSION,
                                       .name = "my_plugin",
                                       .option_count = 1,
                                       .options = options,
                                       .create = create,
                                       .destroy = free,
                                       .api = &api};
  return kind == STOKER_KIND_MODEL ? &plugin : NULL;
}
