#include "declaration.hpp"

const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  using stoker::Option;
  static const python::Declaration dataset(
      "python", "A Python dataset, map-style or iterable.",
      python::with_target(
          {Option::code("collate",
                        "The function, or { target, args }, that turns a list of samples into a "
                        "batch, like DataLoader's collate_fn."),
           Option::code("batch_sampler",
                        "A batch sampler, written as { target, args }. Each list of indices that "
                        "the sampler yields is one batch for all ranks together. If `args` "
                        "leaves a required argument unfilled, the dataset is passed as the first "
                        "argument."),
           Option::code("sampler",
                        "A sampler, written as { target, args }. The sampler yields single "
                        "indices, and Stoker puts them into batches. If `args` leaves a required "
                        "argument unfilled, the dataset is passed as the first argument."),
           Option::text("shards",
                        "How an iterable dataset is divided among ranks and workers: with "
                        R"("stoker", Stoker divides the items. With "by_worker", the dataset )"
                        "divides itself using get_worker_info() alone. With "
                        R"("by_rank_and_worker", the dataset uses its rank as well.)")
               .words({"stoker", "by_worker", "by_rank_and_worker"})
               .defaults_to("stoker"),
           Option::boolean("repeatable",
                           "Whether an iterable dataset yields the same items each time it is "
                           "built. Set `repeatable` to false for a live source. A restart or "
                           "several ranks may then lose or repeat items.")
               .defaults_to("true")
               .resumable()}));
  // A resume may add and remove hooks, so it may also change their arguments.
  static const python::Declaration hook("python", "A hook that is written in Python.",
                                        python::with_target({}, true, true));
  static const python::Declaration tracker("python", "A tracker that is written in Python.",
                                           python::with_target({}, false));
  static const python::Declaration transform(
      "python",
      "Applies a Python function to a field. The function gets a NumPy array, but PyTorch's own "
      "transforms and modules get a tensor.",
      python::with_target(
          {Option::integer("shape",
                           "The shape of the function's result, with -1 for an axis that varies. "
                           "By default Stoker finds the shape by calling the function on dummy "
                           "inputs.")
               .list()
               .at_least(-1),
           Option::text("dtype",
                        "The dtype that the function's result is converted to. If you set "
                        "`shape` without `dtype`, the result must have the input's dtype.")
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
