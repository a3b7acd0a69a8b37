/* A dataset in C: x is {index, -index}, and y is index * scale. */
#include <stdlib.h>
#include <stoker/plugin.h>

typedef struct counter {
  double scale;
} counter;

static stoker_status create(const stoker_context* context, void** instance, stoker_error* error) {
  counter* made = malloc(sizeof(counter));
  if (made == NULL) {
    error->set(error, "out of memory", NULL);
    return STOKER_FAILED;
  }
  made->scale = stoker_value_find(context->options, "scale")->real;
  *instance = made;
  return STOKER_OK;
}

static stoker_status describe(void* instance, const stoker_dataset_info** info,
                              stoker_error* error) {
  static const int64_t pair[] = {2};
  static const stoker_field x = {.size = sizeof(x),
                                 .name = "x",
                                 .layout = STOKER_DENSE,
                                 .dtype = {kDLFloat, 32, 1},
                                 .ndim = 1,
                                 .shape = pair};
  static const stoker_field y = {
      .size = sizeof(y), .name = "y", .layout = STOKER_DENSE, .dtype = {kDLFloat, 64, 1}};
  static const stoker_field* const fields[] = {&x, &y};
  static const stoker_dataset_info described = {
      .size = sizeof(described), .samples = 8, .field_count = 2, .fields = fields};
  (void)instance;
  (void)error;
  *info = &described;
  return STOKER_OK;
}

static stoker_status read_sample(void* instance, stoker_sample* sample, stoker_error* error) {
  float* x = sample->dense[0];
  (void)error;
  x[0] = (float)sample->index;
  x[1] = -x[0];
  *(double*)sample->dense[1] = (double)sample->index * ((counter*)instance)->scale;
  return STOKER_OK;
}

const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  static const stoker_option scale = {
      .size = sizeof(scale), .name = "scale", .type = STOKER_OPTION_REAL, .default_value = "1"};
  static const stoker_option* const options[] = {&scale};
  /* As if built on a header from before `fingerprint`: the host must not look past `size`. */
  static const stoker_dataset_api api = {
      .size = offsetof(stoker_dataset_api, fingerprint),
      .describe = describe,
      .read = read_sample,
      .fingerprint = (stoker_status(*)(void*, const char**, stoker_error*))(void (*)(void))abort};
  static const stoker_plugin plugin = {.size = sizeof(plugin),
                                       .abi_version = STOKER_ABI_VERSION,
                                       .name = "c_counter",
                                       .option_count = 1,
                                       .options = options,
                                       .create = create,
                                       .destroy = free,
                                       .api = &api};
  return kind == STOKER_KIND_DATASET ? &plugin : NULL;
}
