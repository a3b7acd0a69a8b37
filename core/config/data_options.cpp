#include "config/data_options.hpp"

#include "config/transform_list.hpp"

namespace stoker::config {
namespace {

using enum OptionType;

constexpr double most_rows = 1e8;

Option subset_option() {
  return {.name = "subset",
          .type = real,
          .help =
              "The fraction of the set to keep, chosen at random with data.split_seed. A value "
              "above 1 is a number of samples.",
          .minimum = 1e-12,
          .maximum = 1e18};
}

Options data_options() {
  return {
      {.name = "batch_size",
       .type = integer,
       .help = "The batch size, for all ranks together. With `batch_elements`, the batch size is "
               "only an upper limit, and defaults to 65536.",
       .fallback = "32",
       .minimum = 1,
       .maximum = most_rows},
      {.name = "batch_elements",
       .type = integer,
       .help = "A budget of elements, such as tokens, for each batch. Stoker then batches "
               "samples of similar length, so that the number of samples times the longest "
               "length stays within the budget.",
       .minimum = 1},
      {.name = "length_field",
       .type = text,
       .help = "The field whose length counts towards `batch_elements`. The default is the first "
               "field whose length varies, and fields in `pad` come first."},
      {.name = "bucket_width",
       .type = real,
       .help = "How much the lengths in one bucket may differ, as a fraction of the bucket's "
               "longest length. With `batch_elements`, samples are shuffled within these buckets.",
       .fallback = "0.1",
       .minimum = 0,
       .maximum = 1},
      {.name = "pad",
       .type = real,
       .help = "The fields to pad to the longest sample of the batch, each with its padding "
               "value, such as { x = 0, y = -100 }. The batch also gets the original lengths, in "
               "fields such as x_length.",
       .table = true},
      {.name = "shuffle",
       .type = boolean,
       .help = "Whether to shuffle the training set anew for each pass.",
       .fallback = "true"},
      {.name = "split_seed",
       .type = integer,
       .help = "The random seed for splits and subsets. `split_seed` is separate from `seed`, so "
               "that runs with different seeds are evaluated on the same samples.",
       .fallback = "0",
       .minimum = 0},
      {.name = "class_weights",
       .type = real,
       .help = "A sampling weight for each class. Training samples are then drawn with "
               "replacement, with a probability in proportion to their class's weight. "
               R"("balanced" makes all classes equally frequent.)",
       .minimum = 0,
       .words = {"balanced"},
       .list = true},
      {.name = "drop_last",
       .type = boolean,
       .help = "Whether to drop the last training batch of a pass if that batch is incomplete. "
               "Evaluations never drop a batch.",
       .fallback = "false"},
      {.name = "workers",
       .type = integer,
       .help = "The number of loader processes for each rank, like DataLoader's num_workers. "
               "With 0, each rank loads its own batches.",
       .fallback = "auto",
       .minimum = 0,
       .maximum = 256,
       .words = {"auto"},
       .resumable = true},
      {.name = "prefetch",
       .type = integer,
       .help = "The number of batches that each rank buffers in shared memory, including the "
               "batch in use. With a GPU or several ranks, Stoker buffers one batch more.",
       .fallback = "auto",
       .minimum = 1,
       .maximum = 512,
       .words = {"auto"},
       .resumable = true},
      {.name = "prefetch_memory",
       .type = size,
       .help = R"(The memory limit for each rank's buffered batches, if `prefetch` is "auto". )"
               "Stoker buffers at least two batches, even if they exceed the limit.",
       .fallback = "2GiB",
       .resumable = true},
      {.name = "on_error",
       .type = text,
       .help = R"(What happens when reading a sample raises an error, crashes or hangs. "fail" )"
               R"(fails the run, and "skip" leaves the sample out.)",
       .fallback = "fail",
       .words = {"fail", "skip"},
       .resumable = true},
      {.name = "max_skipped_samples",
       .type = integer,
       .help = R"(The number of different samples that on_error = "skip" may skip, in all sets )"
               "together. One more fails the run.",
       .fallback = "100",
       .minimum = 1,
       .resumable = true},
  };
}

Options evaluation_set_options() {
  return {
      plugin_option(true),
      {.name = "split_from",
       .type = text,
       .help = R"(The set to split this set off from, such as "train". Set either `split_from` )"
               "or `plugin`."},
      {.name = "split_size",
       .type = real,
       .help = "The fraction of the samples to take from the set in `split_from`. A value above "
               "1 is a number of samples. The default is 0.1.",
       .minimum = 1e-12,
       .maximum = 1e18},
      subset_option(),
      {.name = "every",
       .type = text,
       .help = R"(How often to evaluate this set: "N epochs", "N steps" or "end". The set is )"
               "always evaluated after the last step too.",
       .fallback = "1 epoch",
       .resumable = true},
      {.name = "batch_size",
       .type = integer,
       .help = "The batch size for evaluating this set. The default is data.batch_size.",
       .minimum = 1,
       .maximum = most_rows,
       .resumable = true},
      {.name = "limit",
       .type = integer,
       .help = "The number of samples to evaluate, from the start of the set. By default the "
               "whole set is evaluated.",
       .minimum = 1},
  };
}

Options transform_options() {
  return {{.name = "plugin",
           .type = text,
           .help = "The name of the plugin. Write the plugin's own options in the same table."},
          {.name = "fields",
           .type = text,
           .help = "The fields that the transform changes. All of these fields get the same "
                   "random draws, so an image and its mask stay aligned.",
           .fallback = R"(["x"])",
           .list = true}};
}

}  // namespace

Section data_section_at(const KeyPath& path) {
  if (path.size() == 1) {
    return {.options = data_options(), .tables = {"train"}, .has_named_tables = true};
  }
  if (path.size() == 2) {
    const bool trains = path.back() == "train";
    return {.options =
                trains ? Options{plugin_option(true), subset_option()} : evaluation_set_options(),
            .tables = {"transforms"},
            .plugin_kind = "dataset",
            .removable = !trains};
  }
  if (is_transform_list(path)) {
    return {.has_named_tables = true, .removable = true};
  }
  if (path.size() == 4 && path[2] == "transforms") {
    return {.options = transform_options(), .plugin_kind = "transform", .removable = true};
  }
  return {};
}

}  // namespace stoker::config
