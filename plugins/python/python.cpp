#include "declaration.hpp"

const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  using stoker::Option;
  static const python::Declaration dataset(
      "python", "A Python dataset, map-style or iterable.",
      python::with_target(
          {Option::code("collate",
                        "The function, or { target, args }, that makes a batch of items."),
           Option::code(
               "batch_sampler",
               "{ target, args } that gives each batch's indices, for all ranks together; it "
               "may take the dataset first."),
           Option::code("sampler", "Likewise, but it gives single indices, which Stoker batches."),
           Option::text(
               "shards",
               "Who divides an iterable: Stoker; the dataset, by get_worker_info() alone; or "
               "the dataset, by its rank as well.")
               .words({"stoker", "by_worker", "by_rank_and_worker"})
               .defaults_to("stoker"),
           Option::boolean(
               "repeatable",
               "Whether an iterable gives the same items each time. If not, as with a live "
               "source, a restart or several ranks may lose or repeat some.")
               .defaults_to("true")
               .resumable()}));
  // A resume may add and remove hooks, so it may also change their arguments.
  static const python::Declaration hook("python", "A hook that is written in Python.",
                                        python::with_target({}, true, true));
  static const python::Declaration tracker("python", "A tracker that is written in Python.",
                                           python::with_target({}, false));
  static const python::Declaration transform(
      "python", "A Python function of one field, as an array; PyTorch's own get a tensor.",
      python::with_target(
          {Option::integer("shape",
                           "The result's, with -1 for an axis that varies; by default it is learnt "
                           "from made-up inputs.")
               .list()
               .at_least(-1),
           Option::text(
               "dtype",
               "The result is converted to this. With `shape`, it is by default the input's.")
               .words({"bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32",
                       "float64"})},
          false));
  switch (kind) {
    case STOKER_KIND_DATASET: return dataset.raw();
    case STOKER_KIND_HOOK: return hook.raw();
    case STOKER_KIND_TRACKER: return tracker.raw();
    case STOKER_KIND_TRANSFORM: return transform.raw();
    default: return nullptr;
  }
}
