// This file is the module mlp/cuda.so.
#include "../launcher.hpp"

#include <cublas_v2.h>

#include <stdexcept>

#include "launch.hpp"

namespace mlp {
namespace {

void check(cudaError_t error, const char* action) {
  if (error != cudaSuccess) {
    throw std::runtime_error(std::string("cannot ") + action + ": " + cudaGetErrorString(error));
  }
}

void check(cublasStatus_t status, const char* action) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw std::runtime_error(std::string("cannot ") + action + ": " +
                             cublasGetStatusString(status));
  }
}

// The cuBLAS handle is never destroyed, since destroying it waits for the GPU.
class CudaLauncher : public Launcher {
 public:
  CudaLauncher(int card, void* stream) : card_(card), stream_(static_cast<cudaStream_t>(stream)) {
    check(cudaSetDevice(card), "use the GPU");
    check(cublasCreate(&blas_), "start cuBLAS");
    check(cublasSetStream(blas_, stream_), "give cuBLAS its stream");
  }

  void launch(const Kernel& kernel, std::size_t threads) override {
    check(launch_on_gpu(kernel, threads, stream_), "launch a kernel");
  }

  void multiply(const Product& product) override {
    const auto form = [](bool is_transposed) { return is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
    const float one = 1;
    const float zero = 0;
    check(cublasSgemm(blas_, form(product.a_is_transposed), form(product.b_is_transposed),
                      product.m, product.n, product.k, &one, product.a, product.a_stride, product.b,
                      product.b_stride, &zero, product.c, product.m),
          "multiply matrices");
  }

  std::string numerics() override {
    int version = 0;
    cudaDeviceProp properties{};
    check(cublasGetVersion(blas_, &version), "ask for cuBLAS's version");
    check(cudaGetDeviceProperties(&properties, card_), "name the GPU");
    return "cuBLAS " + std::to_string(version) + " on " + properties.name;
  }

 private:
  int card_;
  cudaStream_t stream_;
  cublasHandle_t blas_ = nullptr;
};

}  // namespace

extern "C" __attribute__((visibility("default")))
const OpenCuda stoker_mlp_cuda = [](int card, void* stream) -> std::unique_ptr<Launcher> {
  return std::make_unique<CudaLauncher>(card, stream);
};

}  // namespace mlp
