#include "declaration.hpp"

const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  using stoker::Option;
  static const python::Declaration wandb(
      "wandb", "Logs the run to Weights & Biases, through your own `wandb` package and its login.",
      {Option::text("project", R"(By default WANDB_PROJECT, or else "stoker".)").resumable(),
       Option::text("entity", "The team or user; by default WANDB_ENTITY, or else your own.")
           .resumable(),
       Option::text("tags", "Of the run.").list().defaults_to("[]").resumable(),
       Option::text("mode", "By default as WANDB_MODE or `wandb offline` says, or else online.")
           .words({"online", "offline", "disabled"})
           .resumable()});
  return kind == STOKER_KIND_TRACKER ? wandb.raw() : nullptr;
}
