#include <stoker/torch.hpp>

namespace nn = torch::nn;

// A small convolutional net for grey images of 28 by 28 pixels, in ten classes.
struct MyPlugin : nn::Module {
  nn::Sequential net = register_module(
      "net", nn::Sequential(conv(1, 16), nn::MaxPool2d(2), nn::BatchNorm2d(16), nn::ReLU(),
                            conv(16, 32), nn::MaxPool2d(2), nn::BatchNorm2d(32), nn::ReLU(),
                            nn::Flatten(), nn::Linear(800, 128), nn::ReLU(), nn::Linear(128, 10)));

  static nn::Conv2dImpl conv(int inputs, int outputs) { return {inputs, outputs, 3}; }

  torch::Tensor forward(const torch::Tensor& x) { return net->forward(x.view({-1, 1, 28, 28})); }

  // Stoker calls this to train and to evaluate.
  stoker::Loss step(stoker::TorchBatch batch) {
    const torch::Tensor scores = forward(batch["x"]);
    batch.log("accuracy", scores.argmax(1) == batch["y"]);
    return nn::functional::cross_entropy(scores, batch["y"]);
  }

  auto optimizer(double lr) { return torch::optim::AdamW(parameters(), lr); }

  stoker::Predictions predict(stoker::TorchBatch batch) {
    return {{"class", forward(batch["x"]).argmax(1)}};
  }
};

STOKER_TORCH_MODEL("my_plugin", MyPlugin)
