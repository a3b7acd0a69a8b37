// This file is the module nccl.so.
#include <nccl.h>

#include <chrono>
#include <cstring>
#include <future>
#include <thread>

#include "rank/collective/backend.hpp"

namespace stoker::collective {
namespace {

ncclDataType_t nccl_type(const ipc::Collective::Form& form) {
  if (form.type_code == kDLBfloat) {
    return ncclBfloat16;
  }
  if (form.type_code == kDLFloat) {
    return form.type_bits == 64 ? ncclFloat64 : form.type_bits == 16 ? ncclFloat16 : ncclFloat32;
  }
  if (form.type_code == kDLInt) {
    return form.type_bits == 64 ? ncclInt64 : ncclInt32;
  }
  return ncclUint8;
}

ncclRedOp_t nccl_reduction(std::uint32_t reduction) {
  if (reduction == STOKER_SUM) {
    return ncclSum;
  }
  return reduction == STOKER_MIN ? ncclMin : ncclMax;
}

class Nccl : public Fabric {
 public:
  // ncclCommAbort ends our kernels at once, but then waits for the machine's other ranks, even dead
  // ones. So it runs on a detached thread, and the process's exit frees what is left.
  ~Nccl() override {
    if (communicator_ == nullptr) {
      return;
    }
    try {
      std::packaged_task<ncclResult_t(ncclComm_t)> abort(ncclCommAbort);
      const std::future<ncclResult_t> aborted = abort.get_future();
      std::thread(std::move(abort), communicator_).detach();
      aborted.wait_for(std::chrono::seconds(2));
    } catch (const std::exception&) {
      return;  // no thread could be started
    }
  }

  std::string new_id() override {
    ncclUniqueId id{};
    check(ncclGetUniqueId(&id), "start");
    return {id.internal, sizeof(id.internal)};
  }

  void join(const std::string& id, unsigned rank, unsigned ranks) override {
    ncclUniqueId unique{};
    id.copy(unique.internal, sizeof(unique.internal));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    check(ncclCommInitRankConfig(&communicator_, static_cast<int>(ranks), unique,
                                 static_cast<int>(rank), &config),
          "join the other ranks");
  }

  void enqueue(const Operation& operation, device::Stream stream) override {
    auto* const on = reinterpret_cast<cudaStream_t>(stream);
    const ipc::Collective::Form& form = operation.form;
    if (form.kind == ipc::Collective::Kind::all_reduce) {
      check(ncclAllReduce(operation.data, operation.data, form.count, nccl_type(form),
                          nccl_reduction(form.argument), communicator_, on),
            "all-reduce");
    } else if (form.kind == ipc::Collective::Kind::broadcast) {
      check(ncclBroadcast(operation.data, operation.data, operation.bytes(), ncclUint8,
                          static_cast<int>(form.argument), communicator_, on),
            "broadcast");
    } else {
      check(ncclAllGather(operation.own, operation.data, operation.bytes(), ncclUint8,
                          communicator_, on),
            "all-gather");
    }
  }

  bool is_ready() override {
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(communicator_, &state), "tell its state");
    check(state, "finish its work");
    return state == ncclSuccess;
  }

 private:
  void check(ncclResult_t result, const char* action) const {
    if (result != ncclSuccess && result != ncclInProgress) {
      const std::string detail = ncclGetLastError(communicator_);
      const std::string text = std::string("NCCL cannot ") + action + ": " +
                               ncclGetErrorString(result) + (detail.empty() ? "" : ": " + detail);
      if (result == ncclInvalidUsage || result == ncclInvalidArgument) {
        throw failed(text + "; check the NCCL_ variables, and set NCCL_DEBUG=WARN for details");
      }
      throw std::runtime_error(text);
    }
  }

  ncclComm_t communicator_ = nullptr;
};

std::string nccl_version() {
  int version = 0;
  ncclGetVersion(&version);
  return std::to_string(version / 10000) + "." + std::to_string(version / 100 % 100) + "." +
         std::to_string(version % 100);
}

}  // namespace

extern "C" __attribute__((visibility("default"))) const NcclModule stoker_nccl_module{
    nccl_version, []() -> std::unique_ptr<Fabric> { return std::make_unique<Nccl>(); }};

}  // namespace stoker::collective
