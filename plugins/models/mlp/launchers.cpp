#include "launchers.hpp"

#include <cblas.h>
#include <dlfcn.h>

#include <filesystem>

#include "blas_limits.hpp"

namespace mlp {
namespace {

class SimulatedLauncher : public Launcher {
 public:
  explicit SimulatedLauncher(const stoker::Device& device) : device_(device) { set_up_blas(); }

  void launch(const Kernel& kernel, std::size_t threads) override {
    std::visit(
        [&](const auto& each) {
          // The threads run backwards, to expose a kernel that depends on their order.
          device_.enqueue([each, threads] {
            for (std::size_t at = threads; at-- > 0;) {
              each(at);
            }
          });
        },
        kernel);
  }

  void multiply(const Product& product) override {
    device_.enqueue([product] {
      const auto form = [](bool is_transposed) {
        return is_transposed ? CblasTrans : CblasNoTrans;
      };
      cblas_sgemm(CblasColMajor, form(product.a_is_transposed), form(product.b_is_transposed),
                  product.m, product.n, product.k, 1, product.a, product.a_stride, product.b,
                  product.b_stride, 0, product.c, product.m);
    });
  }

  std::string numerics() override { return openblas_get_config(); }

 private:
  stoker::Device device_;
};

OpenCuda load_cuda() {
  Dl_info own{};
  ::dladdr(reinterpret_cast<void*>(&load_cuda), &own);
  const std::filesystem::path path =
      std::filesystem::path(own.dli_fname).parent_path() / "mlp/cuda.so";
  if (!std::filesystem::exists(path)) {
    throw stoker::BadInput("it was built without the CUDA Toolkit");
  }
  void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* open = library != nullptr ? ::dlsym(library, cuda_symbol) : nullptr;
  if (open == nullptr) {
    throw stoker::BadInput(::dlerror());
  }
  return *static_cast<const OpenCuda*>(open);
}

}  // namespace

void require_launcher(DLDeviceType type) {
  if (type == kDLCUDA) {
    load_cuda();
  }
}

std::unique_ptr<Launcher> open_launcher(const stoker::Device& device) {
  if (device.where().device_type == kDLCUDA) {
    return load_cuda()(device.where().device_id, device.stream());
  }
  return std::make_unique<SimulatedLauncher>(device);
}

}  // namespace mlp
