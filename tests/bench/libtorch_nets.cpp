// The nets of libtorch_script.py.
#include <stoker/torch.hpp>

namespace nn = torch::nn;

namespace {

auto convnet() {
  return nn::Sequential(nn::Conv2d(1, 16, 3), nn::MaxPool2d(2), nn::BatchNorm2d(16), nn::ReLU(),
                        nn::Conv2d(16, 32, 3), nn::MaxPool2d(2), nn::BatchNorm2d(32), nn::ReLU(),
                        nn::Flatten(), nn::Linear(800, 128), nn::ReLU(), nn::Linear(128, 10));
}

auto perceptron() {
  return nn::Sequential(nn::Flatten(), nn::Linear(784, 256), nn::ReLU(), nn::Linear(256, 128),
                        nn::ReLU(), nn::Linear(128, 10));
}

struct Net : nn::Module {
  static stoker::OptionList options() { return {stoker::Option::text("net", "Its name.")}; }

  explicit Net(const stoker::Context& context)
      : layers(register_module("layers", context.options.get<std::string>("net") == "convnet"
                                             ? convnet()
                                             : perceptron())) {}

  stoker::Loss step(stoker::TorchBatch batch) {
    return nn::functional::cross_entropy(layers->forward(batch["x"].view({-1, 1, 28, 28}) / 255),
                                         batch["y"]);
  }

  nn::Sequential layers;
};

}  // namespace

STOKER_TORCH_MODEL("libtorch_nets", Net)
