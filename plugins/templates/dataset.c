/* Points in a square, labelled by whether they lie inside a circle. */
#include <stdlib.h>
#include <stoker/plugin.h>

static const int64_t pair[] = {2};
static const stoker_field x = {.size = sizeof(x),
                               .name = "x",
                               .layout = STOKER_DENSE,
                               .dtype = {kDLFloat, 32, 1},
                               .ndim = 1,
                               .shape = pair};
static const stoker_field y = {
    .size = sizeof(y), .name = "y", .layout = STOKER_DENSE, .dtype = {kDLInt, 64, 1}, .classes = 2};
static const stoker_field* const fields[] = {&x, &y};

typedef struct MyPlugin {
  stoker_dataset_info info;
} MyPlugin;

static stoker_status create(const stoker_context* context, void** instance, stoker_error* error) {
  MyPlugin* self = calloc(1, sizeof(MyPlugin));
  if (self == NULL) {
    error->set(error, "out of memory", NULL);
    return STOKER_RETRY;
  }
  const uint64_t count = (uint64_t)stoker_value_find(context->options, "count")->integer;
  self->info = (stoker_dataset_info){
      .size = sizeof(self->info), .samples = count, .field_count = 2, .fields = fields};
  *instance = self;
  return STOKER_OK;
}

static stoker_status describe(void* instance, const stoker_dataset_info** info,
                              stoker_error* error) {
  (void)error;
  *info = &((MyPlugin*)instance)->info;
  return STOKER_OK;
}

/* Write every byte, from *sample alone: any process may read any sample. */
static stoker_status read_sample(void* instance, stoker_sample* sample, stoker_error* error) {
  (void)instance, (void)error;
  float* point = sample->dense[0];
  for (uint64_t axis = 0; axis < 2; ++axis) {
    point[axis] = (float)(stoker_random_at(sample->random_key, axis) >> 40U) * 0x1p-23F - 1;
  }
  *(int64_t*)sample->dense[1] = point[0] * point[0] + point[1] * point[1] < 0.6F;
  return STOKER_OK;
}

const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  static const double one = 1;
  static const stoker_option count = {.size = sizeof(count),
                                      .name = "count",
                                      .help = "The number of points.",
                                      .type = STOKER_OPTION_INTEGER,
                                      .default_value = "1000",
                                      .minimum = &one};
  static const stoker_option* const options[] = {&count};
  static const stoker_dataset_api api = {
      .size = sizeof(api), .describe = describe, .read = read_sample};
  static const stoker_plugin plugin = {.size = sizeof(plugin),
                                       .abi_version = STOKER_ABI_VERSION,
                                       .name = "my_plugin",
                                       .option_count = 1,
                                       .options = options,
                                       .create = create,
                                       .destroy = free,
                                       .api = &api};
  return kind == STOKER_KIND_DATASET ? &plugin : NULL;
}
