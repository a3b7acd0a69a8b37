#pragma once

#include <memory>
#include <stoker/plugin.hpp>

#include "hyperparameters.hpp"

namespace mlp {

// An engine trains the network on the CPU or on a device. Both engines keep the same state, so each
// can load the other's checkpoints.
class Engine {
 public:
  struct State {
    DLDevice memory;
    float* parameters;
    float* mean;      // for SGD, the velocity
    float* variance;  // only for AdamW
    std::int64_t* updates;
  };

  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  virtual void train(const stoker::Batch& batch, const stoker::Report& report) = 0;
  virtual void evaluate(const stoker::Batch& batch, const stoker::Report& report) = 0;

  // Writes the last layer's outputs. The batch must not be empty.
  virtual void infer(const stoker::Batch& batch, std::span<float> outputs) = 0;

  virtual State state() = 0;
  // Copies from host memory into the state.
  virtual void write(void* to, const void* from, std::size_t bytes) = 0;
  virtual std::string numerics() = 0;
};

// `hyperparameters` must outlive the engine.
std::unique_ptr<Engine> host_engine(const stoker::Context& context,
                                    const Hyperparameters& hyperparameters);
std::unique_ptr<Engine> device_engine(const stoker::Context& context,
                                      const Hyperparameters& hyperparameters);

}  // namespace mlp
