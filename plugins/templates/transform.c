/* Zeroes a random share of a field's numbers. */
#include <stdlib.h>
#include <stoker/plugin.h>

typedef struct MyPlugin {
  double share;
  int64_t shape[STOKER_MAX_AXES];
  stoker_field output;
} MyPlugin;

static stoker_status create(const stoker_context* context, void** instance, stoker_error* error) {
  MyPlugin* self = calloc(1, sizeof(MyPlugin));
  if (self == NULL) {
    error->set(error, "out of memory", NULL);
    return STOKER_RETRY;
  }
  self->share = stoker_value_find(context->options, "share")->real;
  *instance = self;
  return STOKER_OK;
}

/* The input is only borrowed, so what the output keeps of it is copied. */
static stoker_status describe(void* instance, const stoker_field* input,
                              const stoker_field** output, stoker_error* error) {
  MyPlugin* self = instance;
  if (input->dtype.code != kDLFloat || input->dtype.bits != 32) {
    error->set(error, "it needs float32; put a `cast` before it", NULL);
    return STOKER_BAD_INPUT;
  }
  for (int32_t axis = 0; axis < input->ndim; ++axis) {
    self->shape[axis] = input->shape[axis];
  }
  self->output = (stoker_field){.size = sizeof(self->output),
                                .name = "x",
                                .layout = input->layout,
                                .dtype = input->dtype,
                                .ndim = input->ndim,
                                .shape = self->shape};
  *output = &self->output;
  return STOKER_OK;
}

static stoker_status apply(void* instance, stoker_edit* edit, stoker_error* error) {
  const MyPlugin* self = instance;
  uint64_t count = 1;
  for (int32_t axis = 0; axis < self->output.ndim; ++axis) {
    count *= (uint64_t)edit->shape[axis];
  }
  void* result = NULL;
  const stoker_status status = edit->allocate(edit, edit->shape, &result, error);
  for (uint64_t at = 0; status == STOKER_OK && at < count; ++at) {
    const double draw = (double)stoker_random_at(edit->random_key, at) * 0x1p-64;
    ((float*)result)[at] = draw < self->share ? 0 : ((const float*)edit->input)[at];
  }
  return status;
}

static int32_t is_random(void* instance) { return ((MyPlugin*)instance)->share > 0; }

const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  static const stoker_option share = {.size = sizeof(share),
                                      .name = "share",
                                      .help = "The probability that a number is set to zero.",
                                      .type = STOKER_OPTION_REAL,
                                      .default_value = "0.1"};
  static const stoker_option* const options[] = {&share};
  static const stoker_transform_api api = {
      .size = sizeof(api), .describe = describe, .apply = apply, .is_random = is_random};
  static const stoker_plugin plugin = {.size = sizeof(plugin),
                                       .abi_version = STOKER_ABI_VERSION,
                                       .name = "my_plugin",
                                       .option_count = 1,
                                       .options = options,
                                       .create = create,
                                       .destroy = free,
                                       .api = &api};
  return kind == STOKER_KIND_TRANSFORM ? &plugin : NULL;
}
