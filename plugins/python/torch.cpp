#include "declaration.hpp"

const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  using stoker::Option;
  static const python::Declaration model(
      "torch", "Any torch.nn.Module.",
      python::with_target(
          {Option::code("loss",
                        "The loss function. Each step then computes loss(net(x), y). Without "
                        "`loss`, Stoker calls the module's training_step, or a forward method "
                        "that takes `labels`."),
           Option::code("optimizer",
                        "The optimizer, written as { target, args }, which gets the model's "
                        "parameters as its first argument. Without a target, Stoker calls the "
                        "module's configure_optimizers with `args`.")
               .resumable(),
           Option::code("scheduler",
                        "The learning rate scheduler, written as { target, args }. The scheduler "
                        "gets the optimizer as its first argument."),
           Option::text("scheduler_interval",
                        "Whether the learning rate scheduler steps after each optimizer step or "
                        "after each epoch.")
               .words({"step", "epoch"})
               .defaults_to("step"),
           Option::metric("scheduler_monitor",
                          "The evaluation metric to pass to a scheduler like ReduceLROnPlateau, "
                          R"(such as "valid/loss".)")
               .resumable(),
           Option::real("ema_decay",
                        "The decay of an exponential moving average (EMA) of the parameters, "
                        "such as 0.999. 0 turns the moving average off.")
               .defaults_to("0.0")
               .at_least(0)
               .at_most(1)
               .resumable(),
           Option::boolean("ema_warmup",
                           "Whether the moving average's decay warms up. After n updates, the "
                           "decay is then min(ema_decay, (1 + n) / (10 + n)).")
               .defaults_to("false")
               .resumable(),
           Option::boolean("ema_evaluates",
                           "Whether evaluations use the moving average of the parameters, if "
                           "`ema_decay` is set.")
               .defaults_to("true")
               .resumable(),
           Option::real("clip_norm",
                        "The maximum norm of the gradient. A larger gradient is scaled down to "
                        "this norm. 0 turns clipping by norm off.")
               .defaults_to("0.0")
               .at_least(0)
               .resumable(),
           Option::real("clip_value",
                        "Each element of the gradient is clamped to the range from -clip_value "
                        "to clip_value. 0 turns clipping by value off.")
               .defaults_to("0.0")
               .at_least(0)
               .resumable(),
           Option::text("precision",
                        R"(The floating-point precision. "bf16-mixed" and "16-mixed" use )"
                        R"(autocast, and "16-mixed" also scales the loss.)")
               .words({"32-true", "bf16-mixed", "16-mixed"})
               .defaults_to("32-true")
               .resumable(),
           Option::any("compile",
                       "Whether to use torch.compile. Give true, or a table of torch.compile's "
                       "arguments. Compiling needs a C++ compiler and Python's headers "
                       "(python3-dev in Debian).")
               .defaults_to("false")
               .resumable(),
           Option::boolean("fused",
                           "Whether the optimizers use their fused kernels, as with `fused=True` "
                           "in PyTorch."),
           Option::boolean("channels_last",
                           "Whether to keep the model's 4D weights in the memory format "
                           "torch.channels_last."),
           Option::boolean("strict_weights",
                           "Whether model.weights must hold all of the module's weights and no "
                           "others. With false, Stoker loads only the tensors that fit.")
               .defaults_to("true")
               .resumable(),
           Option::any("ddp",
                       "Keyword arguments for DistributedDataParallel, which Stoker uses when "
                       "there are several ranks.")
               .table()
               .resumable(),
           Option::code("fsdp",
                        "The settings for sharding the model over the ranks with FSDP2, such as "
                        R"({ wrap = ["model.py:Block"] }. With false, several ranks use )"
                        "DistributedDataParallel.")
               .resumable(),
           Option::text("save", R"(Which weights the checkpoints hold. "trained" leaves frozen )"
                                "weights out.")
               .words({"all", "trained"})
               .defaults_to("all")
               .resumable(),
           Option::boolean("sync_batchnorm",
                           "Whether BatchNorm layers compute their statistics over all ranks, as "
                           "SyncBatchNorm does.")
               .defaults_to("false")
               .resumable()}));
  return kind == STOKER_KIND_MODEL ? model.raw() : nullptr;
}
