#include "tools/doctor/collectives.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <stoker/cpp/tensor.hpp>
#include <utility>

namespace stoker::doctor {
namespace {

constexpr std::size_t area_count = 4;
constexpr std::size_t area_bytes = 4U << 20U;
// Collective libraries choose their algorithm by the tensor's size.
constexpr std::array<std::size_t, 3> element_counts{1, 1001, 200'003};

// The values are small, so that sums are exact in any order. Floats include negative values, and
// each rank has a NaN and an infinity at positions of its own.
template <class T>
std::vector<T> values_of(unsigned rank, std::size_t count) {
  std::vector<T> values(count);
  for (std::size_t at = 0; at < count; ++at) {
    values[at] = static_cast<T>((at + 3 * std::size_t{rank}) % 7);
    if constexpr (std::is_floating_point_v<T>) {
      values[at] -= static_cast<T>(at % 5);
      if (at / 2 == rank + 1) {
        values[at] =
            at % 2 == 0 ? std::numeric_limits<T>::quiet_NaN() : -std::numeric_limits<T>::infinity();
      }
    }
  }
  return values;
}

template <class T>
std::vector<T> reduced(unsigned ranks, std::size_t count, stoker_reduction reduction) {
  std::vector<T> result = values_of<T>(0, count);
  for (unsigned rank = 1; rank < ranks; ++rank) {
    std::ranges::transform(result, values_of<T>(rank, count), result.begin(), [&](T a, T b) {
      const T extreme = reduction == STOKER_MIN ? std::min(a, b) : std::max(a, b);
      return reduction == STOKER_SUM || std::isnan(b) ? static_cast<T>(a + b) : extreme;
    });
  }
  return result;
}

}  // namespace

Collectives::Collectives(collective::World& world, device::Device* device)
    : world_(&world),
      device_(device),
      host_memory_(device != nullptr ? 0 : area_count * area_bytes) {
  auto* memory = static_cast<std::byte*>(
      device != nullptr ? device->allocate_zeros(area_count * area_bytes) : host_memory_.data());
  for (std::size_t area = 0; area < area_count; ++area) {
    areas_.push_back({memory + area * area_bytes});
  }
}

template <class T>
DLTensor Collectives::put(std::size_t area, const std::vector<T>& values) {
  auto& [data, count] = areas_[area];
  count = std::ssize(values);
  if (device_ != nullptr) {
    device_->transfer(device::Direction::upload, data, values.data(), values.size() * sizeof(T));
  } else {
    std::memcpy(data, values.data(), values.size() * sizeof(T));
  }
  return tensor_of(reinterpret_cast<T*>(data), {&count, 1},
                   device_ != nullptr ? device_->driver().where() : DLDevice{kDLCPU, 0});
}

template <class T>
void Collectives::expect(std::size_t area, const std::vector<T>& values, const std::string& what) {
  std::vector<T> found(values.size());
  if (device_ != nullptr) {
    device_->transfer(device::Direction::download, found.data(), areas_[area].data,
                      found.size() * sizeof(T));
  } else {
    std::memcpy(found.data(), areas_[area].data, found.size() * sizeof(T));
  }
  const auto is_same = [](T a, T b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  if (!std::ranges::equal(found, values, is_same) && problem_.empty()) {
    problem_ = fmt::format("{} of {} {}-byte elements is wrong", what, values.size(), sizeof(T));
  }
}

template <class T>
void Collectives::check_reductions_of() {
  for (const std::size_t count : element_counts) {
    for (const auto& [reduction, name] : {std::pair(STOKER_SUM, "the sum"),
                                          {STOKER_MIN, "the minimum"},
                                          {STOKER_MAX, "the maximum"}}) {
      world_->wait(world_->all_reduce(put(0, values_of<T>(world_->rank(), count)), reduction));
      expect(0, reduced<T>(world_->ranks(), count, reduction), name);
    }
  }
}

std::string Collectives::check_all_reduce() {
  check_reductions_of<float>();
  check_reductions_of<double>();
  check_reductions_of<std::int32_t>();
  check_reductions_of<std::int64_t>();
  check_reductions_of<std::uint8_t>();
  return std::exchange(problem_, {});
}

std::string Collectives::check_broadcast() {
  for (const std::size_t count : element_counts) {
    for (unsigned root = 0; root < world_->ranks(); ++root) {
      world_->wait(world_->broadcast(put(0, values_of<float>(world_->rank(), count)), root));
      expect(0, values_of<float>(root, count), "a broadcast");
    }
  }
  return std::exchange(problem_, {});
}

std::string Collectives::check_all_gather() {
  for (const std::size_t most : element_counts) {
    const std::size_t count = std::min(most, area_bytes / sizeof(float) / world_->ranks());
    std::vector<float> all;
    for (unsigned rank = 0; rank < world_->ranks(); ++rank) {
      std::ranges::copy(values_of<float>(rank, count), std::back_inserter(all));
    }
    world_->wait(world_->all_gather(put(0, values_of<float>(world_->rank(), count)),
                                    put(1, std::vector<float>(all.size(), -1))));
    expect(1, all, "an all-gather");
  }
  return std::exchange(problem_, {});
}

std::string Collectives::check_overlap() {
  const std::size_t count = element_counts.back();
  std::vector<DLTensor> tensors;
  std::vector<stoker_ticket> tickets;
  tensors.reserve(area_count);
  for (std::size_t area = 0; area < area_count; ++area) {
    tensors.push_back(put(area, values_of<float>(world_->rank(), count - area)));
  }
  std::ranges::transform(tensors, std::back_inserter(tickets), [this](const DLTensor& tensor) {
    return world_->all_reduce(tensor, STOKER_SUM);
  });
  const stoker_ticket barrier = world_->barrier();
  for (std::size_t area = area_count; area-- > 0;) {
    world_->wait(tickets[area]);
    expect(area, reduced<float>(world_->ranks(), count - area, STOKER_SUM), "the sum");
  }
  world_->wait(barrier);
  return std::exchange(problem_, {});
}

}  // namespace stoker::doctor
