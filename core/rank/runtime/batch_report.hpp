#pragma once

#include <stoker/plugin.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "rank/device/device.hpp"
#include "rank/runtime/metric_sums.hpp"
#include "rank/runtime/vote.hpp"

namespace stoker::runtime {

// The metrics that a model reports for one batch. Values on a device arrive only with fetch().
class BatchReport : public stoker_report {
 public:
  BatchReport();

  void begin(device::Device* device);
  // Throws if one of the model's calls on this report has failed.
  void end();
  void fetch();

  bool has(std::string_view name) const;

  MetricSums sums;
  bool gradient_finite = true;

 private:
  static constexpr std::size_t most_from_device = 256;

  // Holds a metric's sum and weight. A flag uses the space of one pair.
  using Pair = std::array<double, 2>;
  struct Awaited {
    std::string name;
    bool is_flag;
  };

  void download(const char* name, const void* from, bool is_flag) noexcept;

  device::Device* device_ = nullptr;
  device::Event arrived_ = nullptr;
  Pair* pinned_ = nullptr;
  std::vector<Awaited> awaited_;
  std::optional<Failure> failure_;
};

BatchResult result_of(const BatchReport& report, unsigned rank);

// The reports that have not been read yet, oldest first.
class Reports {
 public:
  explicit Reports(device::Device* device) : device_(device) {}

  BatchReport& begin();

  // Returns how many reports may stay unread, so that the host can run ahead of the device.
  std::size_t lag() const { return device_ != nullptr ? device_lag : 0; }
  std::size_t unread() const { return begun_ - read_; }
  // Waits until the device has finished the oldest batch. The result is valid until the next call.
  const BatchReport& read();

 private:
  static constexpr std::size_t device_lag = 2;

  device::Device* device_;
  std::array<BatchReport, device_lag + 2> reports_;
  std::uint64_t begun_ = 0;
  std::uint64_t read_ = 0;
};

}  // namespace stoker::runtime
