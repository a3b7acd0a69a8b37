#include "rank/collective/device_link.hpp"

#include <algorithm>
#include <mutex>

#include "foundation/os/clock.hpp"
#include "foundation/os/module.hpp"

namespace stoker::collective {
namespace {

class SimulatedFabric : public Fabric {
 public:
  SimulatedFabric(std::shared_ptr<Mesh> mesh, device::Driver& driver) : driver_(&driver) {
    shared_->mesh = std::move(mesh);
  }

  std::string new_id() override { return ""; }
  void join(const std::string& /*id*/, unsigned /*rank*/, unsigned /*ranks*/) override {}

  void enqueue(const Operation& operation, device::Stream stream) override {
    driver_->enqueue(run, new Job{shared_, operation}, stream);
  }

  bool is_ready() override {
    const std::scoped_lock lock(shared_->mutex);
    if (!shared_->error.empty()) {
      throw std::runtime_error(shared_->error);
    }
    return true;
  }

 private:
  struct Shared {
    std::shared_ptr<Mesh> mesh;
    std::mutex mutex;
    std::string error;
  };

  struct Job {
    std::shared_ptr<Shared> shared;
    Operation operation;
  };

  static void run(void* context) {
    const std::unique_ptr<Job> job(static_cast<Job*>(context));
    try {
      job->shared->mesh->run(job->operation);
      return;
    } catch (const std::exception& thrown) {
      const std::scoped_lock lock(job->shared->mutex);
      job->shared->error = thrown.what();
    }
    // Hang, as an NCCL kernel would, so that later work never reads a partial result.
    while (true) {
      os::sleep_seconds(60);
    }
  }

  device::Driver* driver_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace

std::unique_ptr<Fabric> simulated_fabric(std::shared_ptr<Mesh> mesh, device::Driver& driver) {
  return std::make_unique<SimulatedFabric>(std::move(mesh), driver);
}

const NcclModule& nccl() {
  return *static_cast<const NcclModule*>(os::load_module("nccl", nccl_symbol, "NCCL"));
}

DeviceLink::DeviceLink(device::Device& device, std::unique_ptr<Fabric> fabric, PeerWait& peer_wait,
                       ipc::CollectiveLog& log)
    : device_(&device),
      driver_(&device.driver()),
      fabric_(std::move(fabric)),
      peer_wait_(&peer_wait),
      log_(&log),
      stream_(driver_->new_stream()) {}

template <class Call>
auto DeviceLink::in_fabric(Call call) {
  try {
    return call();
  } catch (const Failure&) {
    throw;  // no peer has caused it
  } catch (const std::exception& thrown) {
    peer_wait_->report_lost_peer(thrown.what());
  }
}

void DeviceLink::await_fabric() {
  const auto is_ready = [this] { return in_fabric([&] { return fabric_->is_ready(); }); };
  if (!is_ready()) {
    const double start = os::steady_seconds();
    peer_wait_->wait_until([&] {
      os::pause_in_poll(os::steady_seconds() - start);
      return is_ready();
    });
  }
}

void DeviceLink::join(unsigned rank, unsigned ranks,
                      const std::function<std::string(std::string)>& share) {
  const std::string id = share(rank == 0 ? in_fabric([&] { return fabric_->new_id(); }) : "");
  in_fabric([&] { fabric_->join(id, rank, ranks); });
  await_fabric();
  device_->set_wait_callback([this] {
    peer_wait_->throw_if_abandoned();
    in_fabric([&] { return fabric_->is_ready(); });
    return retire_finished();
  });
}

device::Event DeviceLink::take_event() {
  if (spare_events_.empty()) {
    return driver_->new_event();
  }
  device::Event event = spare_events_.back();
  spare_events_.pop_back();
  return event;
}

void DeviceLink::issue(std::uint64_t number, const Operation& operation) {
  retire_finished();
  const Pending pending{number, take_event(), take_event()};
  driver_->record(pending.started, device_->stream());
  driver_->make_wait(stream_, pending.started);
  if (operation.form.count > 0) {
    const ipc::Collective::Form& form = operation.form;
    const bool compares_floats = form.kind == ipc::Collective::Kind::all_reduce &&
                                 form.argument != STOKER_SUM && form.type_code == kDLFloat;
    device::SortKeys keys{operation.data, form.count, form.type_bits, form.argument == STOKER_MIN,
                          false};
    Operation sent = operation;
    if (compares_floats) {
      driver_->convert(keys, stream_);
      sent.form.type_code = kDLInt;
    }
    in_fabric([&] { fabric_->enqueue(sent, stream_); });
    // The collective's kernel is on the stream only once the fabric is ready.
    await_fabric();
    if (compares_floats) {
      keys.restores = true;
      driver_->convert(keys, stream_);
    }
  }
  driver_->record(pending.finished, stream_);
  pending_.push_back(pending);
}

bool DeviceLink::order_after(std::uint64_t number) {
  const auto found = std::ranges::find(pending_, number, &Pending::number);
  if (found != pending_.end()) {
    driver_->make_wait(device_->stream(), found->finished);
  }
  return found != pending_.end();
}

bool DeviceLink::retire_finished() {
  for (; !pending_.empty() && driver_->is_done(pending_.front().finished); pending_.pop_front()) {
    log_->complete(pending_.front().number);
    spare_events_.insert(spare_events_.end(),
                         {pending_.front().started, pending_.front().finished});
  }
  return !pending_.empty() && driver_->is_done(pending_.front().started);
}

}  // namespace stoker::collective
