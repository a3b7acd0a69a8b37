#include "declaration.hpp"

const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  using stoker::Option;
  static const python::Declaration model(
      "torch", "Any torch.nn.Module.",
      python::with_target(
          {Option::code("loss",
                        "With it, a step is loss(net(x), y); else the module's training_step."),
           Option::code("optimizer",
                        "{ target, args }; it gets the parameters first. By default the module's "
                        "configure_optimizers, which gets any `args`.")
               .resumable(),
           Option::code("scheduler", "{ target, args }; it gets the optimizer first."),
           Option::text("scheduler_interval", "When the scheduler steps.")
               .words({"step", "epoch"})
               .defaults_to("step"),
           Option::metric(
               "scheduler_monitor",
               R"(For a scheduler that steps on an evaluation's metric, as "valid/loss".)")
               .resumable(),
           Option::real("ema_decay",
                        "Keeps a moving average of the parameters, as 0.999; 0 for none.")
               .defaults_to("0.0")
               .at_least(0)
               .at_most(1)
               .resumable(),
           Option::boolean("ema_warmup",
                           "Keeps that decay below (1 + n) / (10 + n) after n updates.")
               .defaults_to("false")
               .resumable(),
           Option::boolean("ema_evaluates", "Whether evaluations use that average.")
               .defaults_to("true")
               .resumable(),
           Option::real("clip_norm",
                        "A gradient with a larger norm is scaled down to it; 0 for no clipping.")
               .defaults_to("0.0")
               .at_least(0)
               .resumable(),
           Option::real("clip_value",
                        "Each number of the gradient is kept within it; 0 for no limit.")
               .defaults_to("0.0")
               .at_least(0)
               .resumable(),
           Option::text("precision",
                        R"(Mixed precision is autocast; "16-mixed" scales the loss too.)")
               .words({"32-true", "bf16-mixed", "16-mixed"})
               .defaults_to("32-true")
               .resumable(),
           Option::any(
               "compile",
               "true, or a table of arguments for torch.compile, which needs a C++ compiler "
               "and Python's headers (in Debian, python3-dev).")
               .defaults_to("false")
               .resumable(),
           Option::boolean("fused", "Uses the optimizers' fused kernels, as `fused=True` does."),
           Option::boolean("channels_last", "Keeps weights of four axes in that memory format."),
           Option::boolean("strict_weights",
                           "Whether `weights` must hold all of the module's, and no others.")
               .defaults_to("true")
               .resumable(),
           Option::any("ddp", "Arguments for DistributedDataParallel, on several ranks.")
               .table()
               .resumable(),
           Option::code(
               "fsdp",
               R"(Shards the model over the ranks with FSDP2, as { wrap = ["model.py:Block"] }; )"
               "false for DDP.")
               .resumable(),
           Option::text("save", R"(With "trained", checkpoints leave frozen weights out.)")
               .words({"all", "trained"})
               .defaults_to("all")
               .resumable(),
           Option::boolean("sync_batchnorm", "Takes batch statistics over all ranks.")
               .defaults_to("false")
               .resumable()}));
  return kind == STOKER_KIND_MODEL ? model.raw() : nullptr;
}
