#include "config/data_options.hpp"

#include "config/transform_list.hpp"

namespace stoker::config {
namespace {

using enum OptionType;

constexpr double most_rows = 1e8;

Option subset_option() {
  return {
      .name = "subset",
      .type = real,
      .help =
          "Keeps only this share of the set, drawn by data.split_seed; above 1, this many samples.",
      .minimum = 1e-12,
      .maximum = 1e18};
}

Options data_options() {
  return {
      {.name = "batch_size",
       .type = integer,
       .help = "Samples in one step, on all ranks together. With batch_elements it is only a "
               "bound, by default 65536.",
       .fallback = "32",
       .minimum = 1,
       .maximum = most_rows},
      {.name = "batch_elements",
       .type = integer,
       .help = "Makes batches of samples of like length: as many as fit this budget, if each is as "
               "long as the longest.",
       .minimum = 1},
      {.name = "length_field",
       .type = text,
       .help = "The field whose elements count; by default the first that is seen to vary, of the "
               "padded ones if there are any."},
      {.name = "bucket_width",
       .type = real,
       .help = "By what share of the longest the lengths may differ among samples that are "
               "shuffled together.",
       .fallback = "0.1",
       .minimum = 0,
       .maximum = 1},
      {.name = "pad",
       .type = real,
       .help = "Fields to pad to a batch's longest sample, with the value for each: { x = 0, y = "
               "-100 }. It adds x_length and so on.",
       .table = true},
      {.name = "shuffle",
       .type = boolean,
       .help = "Gives each pass over the training set a new order.",
       .fallback = "true"},
      {.name = "split_seed",
       .type = integer,
       .help = "Decides splits and subsets. It is apart from `seed`, so that repeats of a run are "
               "evaluated on the same samples.",
       .fallback = "0",
       .minimum = 0},
      {.name = "class_weights",
       .type = real,
       .help =
           R"(Draws training samples with replacement, each as often as its class's weight says; "balanced" makes all classes equally frequent.)",
       .minimum = 0,
       .words = {"balanced"},
       .list = true},
      {.name = "drop_last",
       .type = boolean,
       .help = "Leaves out a pass's last training batch if it is short. Evaluation drops nothing.",
       .fallback = "false"},
      {.name = "workers",
       .type = integer,
       .help = "Loader processes for each rank; with 0 the rank loads its own batches.",
       .fallback = "auto",
       .minimum = 0,
       .maximum = 256,
       .words = {"auto"},
       .resumable = true},
      {.name = "prefetch",
       .type = integer,
       .help =
           "Batches in a rank's ring, the one in use included; a device or several ranks add one.",
       .fallback = "auto",
       .minimum = 1,
       .maximum = 512,
       .words = {"auto"},
       .resumable = true},
      {.name = "prefetch_memory",
       .type = size,
       .help = "The most memory that an automatic `prefetch` may plan for, though it takes two "
               "batches at least.",
       .fallback = "2GiB",
       .resumable = true},
      {.name = "on_error",
       .type = text,
       .help = "What a sample does to the run if reading it fails, crashes or hangs.",
       .fallback = "fail",
       .words = {"fail", "skip"},
       .resumable = true},
      {.name = "max_skipped_samples",
       .type = integer,
       .help = "Different samples that may be skipped, in all sets; one more fails the run.",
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
       .help =
           R"(In place of a plugin: the set, as "train", that gives up some of its samples to this one.)"},
      {.name = "split_size",
       .type = real,
       .help = "Their share; above 1, their number. By default 0.1.",
       .minimum = 1e-12,
       .maximum = 1e18},
      subset_option(),
      {.name = "every",
       .type = text,
       .help = R"(When to evaluate: "N epochs", "N steps" or "end". The last step always is.)",
       .fallback = "1 epoch",
       .resumable = true},
      {.name = "batch_size",
       .type = integer,
       .help = "By default data.batch_size.",
       .minimum = 1,
       .maximum = most_rows,
       .resumable = true},
      {.name = "limit",
       .type = integer,
       .help = "Evaluates only this many samples, from the start of the set.",
       .minimum = 1},
  };
}

Options transform_options() {
  return {{.name = "plugin",
           .type = text,
           .help = "The plugin, whose options are this table's other keys."},
          {.name = "fields",
           .type = text,
           .help = "Those that it changes, all with the same random draws.",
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
