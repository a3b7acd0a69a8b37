#include "tools/doctor/copies.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <stoker/cpp/tensor.hpp>
#include <vector>

#include "foundation/os/clock.hpp"
#include "rank/device/batch_uploader.hpp"

namespace stoker::doctor {
namespace {

using device::Direction;

constexpr std::size_t timed_bytes = 32U << 20U;

// Two slots, of the kind that loaders fill.
class SmallRing {
 public:
  SmallRing(device::Device& device, std::size_t bytes) : uploader_(device, slots_.size()) {
    for (std::shared_ptr<os::Mapping>& slot : slots_) {
      const os::Fd memory = os::make_shared_memory("stoker-ring");
      os::grow_shared_memory(memory, bytes, "a slot");
      slot = std::make_shared<os::Mapping>(memory, 0, bytes, os::Access::read_write, "a slot");
    }
  }

  // `fill` gets the slot once it is free, and `use` the device's buffer.
  template <class Fill, class Use>
  void carry(Fill fill, Use use) {
    const std::uint64_t load = uploader_.loads();
    const std::size_t slot = load % slots_.size();
    if (load >= slots_.size()) {
      uploader_.await_copy(load - slots_.size());
    }
    fill(slots_[slot]->data());
    const os::Extent whole{0, slots_[slot]->size()};
    std::byte* buffer = uploader_.load(slot, slots_[slot], {&whole, 1});
    uploader_.begin_use(load);
    use(buffer);
    uploader_.end_use(load);
  }

 private:
  std::array<std::shared_ptr<os::Mapping>, 2> slots_;
  device::BatchUploader uploader_;
};

template <class Copy>
double speed_of(device::Device& device, Copy copy) {
  constexpr int copies_in_round = 16;
  double best = 0;
  // The first round warms up.
  for (int round = 0; round < 3; ++round) {
    const double start = os::steady_seconds();
    for (int left = copies_in_round; left > 0; --left) {
      copy();
    }
    device.finish();
    best = std::max(best, copies_in_round * double{timed_bytes} / (os::steady_seconds() - start));
  }
  return best;
}

template <class T>
bool normalises(device::Device& device) {
  constexpr std::array<std::int64_t, 3> shape{5, 3, 67};
  constexpr std::array scale{0.5F, 2.0F, -1.0F};
  constexpr std::array shift{1.0F, 0.0F, 0.25F};
  std::vector<T> values(element_count(shape));
  std::vector<float> expected;
  for (std::size_t at = 0; at < values.size(); ++at) {
    values[at] = static_cast<T>(static_cast<int>(at % 200) - (std::is_signed_v<T> ? 100 : 0));
    const std::size_t channel = at / shape[2] % shape[1];
    expected.push_back(static_cast<float>(values[at]) * scale[channel] + shift[channel]);
  }
  auto* in = static_cast<T*>(device.allocate_zeros(values.size() * sizeof(T)));
  auto* out = static_cast<float*>(device.allocate_zeros(values.size() * sizeof(float)));
  device.transfer(Direction::upload, in, values.data(), values.size() * sizeof(T));
  device.normalise(tensor_of(in, shape, device.driver().where()),
                   {sizeof(stoker_normalisation), scale.size(), 1, scale.data(), shift.data()},
                   out);
  std::vector<float> found(values.size());
  device.transfer(Direction::download, found.data(), out, found.size() * sizeof(float));
  return found == expected;
}

}  // namespace

std::string check_transfers(device::Device& device) {
  constexpr std::size_t count = 300'001;
  constexpr std::size_t bytes = count * sizeof(std::uint32_t);
  std::vector<std::uint32_t> sent(count);
  std::iota(sent.begin(), sent.end(), 1);
  std::vector<std::uint32_t> found = sent;
  void* memory = device.allocate_zeros(bytes);
  device.transfer(Direction::download, found.data(), memory, bytes);
  if (found != std::vector<std::uint32_t>(count)) {
    return "new memory is not all zeros";
  }
  device.transfer(Direction::upload, memory, sent.data(), bytes);
  device.transfer(Direction::download, found.data(), memory, bytes);
  return found == sent ? "" : "what was uploaded has come back changed";
}

std::string check_normalisation(device::Device& device) {
  for (const auto& [is_right, type] : {std::pair(normalises<std::uint8_t>(device), "uint8"),
                                       {normalises<std::int16_t>(device), "int16"},
                                       {normalises<std::int32_t>(device), "int32"},
                                       {normalises<std::int64_t>(device), "int64"},
                                       {normalises<float>(device), "float32"},
                                       {normalises<double>(device), "float64"}}) {
    if (!is_right) {
      return fmt::format("{} is converted wrongly", type);
    }
  }
  return "";
}

std::string check_reuse(device::Device& device) {
  constexpr std::uint32_t batches = 2000;
  constexpr std::size_t words = 1024;
  constexpr std::size_t bytes = words * sizeof(std::uint32_t);
  SmallRing ring(device, bytes);
  auto* seen = static_cast<std::byte*>(device.allocate_zeros(batches * bytes));
  for (std::uint32_t batch = 0; batch < batches; ++batch) {
    ring.carry(
        [&](std::byte* slot) { std::fill_n(reinterpret_cast<std::uint32_t*>(slot), words, batch); },
        [&](const std::byte* buffer) {
          if (batch % 50 == 0) {
            device.driver().enqueue([](void*) { os::sleep_seconds(0.002); }, nullptr,
                                    device.stream());
          }
          device.driver().copy(Direction::within, seen + batch * bytes, buffer, bytes,
                               device.stream());
        });
  }
  std::vector<std::uint32_t> found(batches * words);
  device.transfer(Direction::download, found.data(), seen, batches * bytes);
  for (std::size_t at = 0; at < found.size(); ++at) {
    if (found[at] != at / words) {
      return fmt::format("batch {} held the data of batch {}", at / words, found[at]);
    }
  }
  return "";
}

double bare_copy_speed(device::Device& device) {
  const void* from = device.driver().allocate_pinned(timed_bytes);
  void* to = device.allocate_zeros(timed_bytes);
  return speed_of(device, [&] {
    device.driver().copy(Direction::upload, to, from, timed_bytes, device.stream());
  });
}

double ring_copy_speed(device::Device& device) {
  SmallRing ring(device, timed_bytes);
  return speed_of(device, [&] { ring.carry([](std::byte*) {}, [](std::byte*) {}); });
}

}  // namespace stoker::doctor
