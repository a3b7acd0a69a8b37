#include "declaration.hpp"

const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  using stoker::Option;
  static const python::Declaration wandb(
      "wandb", "Logs the run to Weights & Biases, through your own `wandb` package and its login.",
      {Option::text("project",
                    R"(The W&B project. The default is WANDB_PROJECT, or else "stoker".)")
           .resumable(),
       Option::text("entity",
                    "The W&B team or user that owns the run. The default is WANDB_ENTITY, or "
                    "else your own default entity.")
           .resumable(),
       Option::text("tags", "Tags for the W&B run.").list().defaults_to("[]").resumable(),
       Option::text("mode",
                    "The mode that W&B runs in. The default follows WANDB_MODE or the command "
                    R"(`wandb offline`, and is otherwise "online".)")
           .words({"online", "offline", "disabled"})
           .resumable()});
  return kind == STOKER_KIND_TRACKER ? wandb.raw() : nullptr;
}
