// STOKER_TORCH_MODEL("name", Net) makes a model plugin of a torch::nn::Module. docs/libtorch.md
// has the contracts. Net has these members, of which only `step` is required:
//
//   Loss step(TorchBatch batch);                     trains and evaluates
//   torch::optim::AdamW optimizer(double lr);        or Adam, SGD, RMSprop or Adagrad
//   double lr_factor(const stoker_clock& clock);
//   Predictions predict(TorchBatch batch);
//   void after_evaluation(Evaluation evaluation);
//   void after_epoch(const stoker_clock& clock);
//   void save_state(StateWriter writer);  with  void load_state(StateReader reader);
//
// and, as any plugin may, `help`, `options` and a constructor from `const Context&`.
#pragma once

#include <stoker/plugin.hpp>
#include <stoker/torch/model.hpp>

#define STOKER_TORCH_MODEL(name, Net) STOKER_MODEL(name, ::stoker::libtorch::Model<Net>)
