#include "rank/runtime/extensions.hpp"

#include "foundation/os/network.hpp"
#include "host/plugin/errors.hpp"
#include "host/plugin/library.hpp"

namespace stoker::runtime {

Extensions::Extensions(plugin::Services& services, collective::World& world, device::Device* device)
    : address_(services.child->job().place.address),
      interface_(address_ == os::loopback_address ? "lo" : os::interface_with(address_)) {
  collective_.status = &services.child->status();
  fill_collective_table(world);
  services.rank_extensions[STOKER_COLLECTIVE_EXTENSION] =
      static_cast<stoker_collective*>(&collective_);
  if (device != nullptr) {
    fill_device_table(*device);
    services.rank_extensions[STOKER_DEVICE_EXTENSION] = static_cast<stoker_device*>(&device_);
  }
}

void Extensions::fill_collective_table(collective::World& world) {
  using Self = const stoker_collective*;
  static constexpr auto of = [](Self self) {
    return static_cast<const CollectiveTable*>(self)->world;
  };
  collective_.size = sizeof(stoker_collective);
  collective_.world = &world;
  collective_.all_reduce = [](Self self, const DLTensor* tensor, stoker_reduction reduction,
                              stoker_ticket* ticket, stoker_error* error) {
    return plugin::answering(error, [&] { *ticket = of(self)->all_reduce(*tensor, reduction); });
  };
  collective_.broadcast = [](Self self, const DLTensor* tensor, std::uint32_t root,
                             stoker_ticket* ticket, stoker_error* error) {
    return plugin::answering(error, [&] { *ticket = of(self)->broadcast(*tensor, root); });
  };
  collective_.all_gather = [](Self self, const DLTensor* own, const DLTensor* all,
                              stoker_ticket* ticket, stoker_error* error) {
    return plugin::answering(error, [&] { *ticket = of(self)->all_gather(*own, *all); });
  };
  collective_.barrier = [](Self self, stoker_ticket* ticket, stoker_error* error) {
    return plugin::answering(error, [&] { *ticket = of(self)->barrier(); });
  };
  collective_.wait = [](Self self, stoker_ticket ticket, stoker_error* error) {
    return plugin::answering(error, [&] { of(self)->wait(ticket); });
  };
  collective_.address = address_.c_str();
  collective_.interface_name = interface_.c_str();
  collective_.count_own = [](Self self, std::uint64_t issued) {
    static_cast<const CollectiveTable*>(self)->status->own_collectives = issued;
  };
  collective_.lose_contact = [](Self self, const char* why, stoker_error* error) {
    return plugin::answering(error, [&] { of(self)->peer_wait().report_lost_peer(why); });
  };
}

void Extensions::fill_device_table(device::Device& device) {
  using Self = const stoker_device*;
  using enum device::Direction;
  static constexpr auto of = [](Self self) {
    return static_cast<const DeviceTable*>(self)->device;
  };
  device_.size = sizeof(stoker_device);
  device_.device = &device;
  device_.stream = device.stream();
  device_.allocate = [](Self self, std::size_t bytes, void** data, stoker_error* error) {
    return plugin::answering(error, [&] { *data = of(self)->allocate_zeros(bytes); });
  };
  device_.upload = [](Self self, void* to, const void* from, std::size_t bytes,
                      stoker_error* error) {
    return plugin::answering(error, [&] { of(self)->transfer(upload, to, from, bytes); });
  };
  device_.download = [](Self self, void* to, const void* from, std::size_t bytes,
                        stoker_error* error) {
    return plugin::answering(error, [&] { of(self)->transfer(download, to, from, bytes); });
  };
  device_.normalise = [](Self self, const DLTensor* values, const stoker_normalisation* how,
                         float* out, stoker_error* error) {
    return plugin::answering(error,
                             [&] { of(self)->normalise(*values, plugin::at_our_size(how), out); });
  };
  device_.enqueue = [](Self self, void (*work)(void*), void* context, stoker_error* error) {
    return plugin::answering(
        error, [&] { of(self)->driver().enqueue(work, context, of(self)->stream()); });
  };
}

}  // namespace stoker::runtime
