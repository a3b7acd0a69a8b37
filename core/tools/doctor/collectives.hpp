#pragma once

#include <string>
#include <vector>

#include "rank/collective/world.hpp"

namespace stoker::doctor {

// Each check issues the same calls on all ranks, whatever it finds, and returns a problem or "".
class Collectives {
 public:
  // If `device` is not null, the tensors are in its memory.
  Collectives(collective::World& world, device::Device* device);

  std::string check_all_reduce();
  std::string check_broadcast();
  std::string check_all_gather();
  std::string check_overlap();

 private:
  // Tensors live in a few areas, which are allocated once.
  struct Area {
    std::byte* data = nullptr;
    std::int64_t count = 0;
  };

  template <class T>
  DLTensor put(std::size_t area, const std::vector<T>& values);
  template <class T>
  void expect(std::size_t area, const std::vector<T>& values, const std::string& what);
  template <class T>
  void check_reductions_of();

  collective::World* world_;
  device::Device* device_;
  std::vector<std::byte> host_memory_;
  std::vector<Area> areas_;
  std::string problem_;
};

}  // namespace stoker::doctor
