#include "rank/runtime/batch_report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace stoker::runtime {

BatchReport::BatchReport() : stoker_report{} {
  size = sizeof(stoker_report);
  add = [](stoker_report* self, const char* name, double sum, double weight) noexcept {
    static_cast<BatchReport*>(self)->sums.add(name, sum, weight);
  };
  not_finite = [](stoker_report* self) {
    static_cast<BatchReport*>(self)->gradient_finite = false;
  };
  add_from_device = [](stoker_report* self, const char* name, const double* pair) {
    static_cast<BatchReport*>(self)->download(name, pair, false);
  };
  not_finite_if = [](stoker_report* self, const std::int32_t* flag) {
    static_cast<BatchReport*>(self)->download("", flag, true);
  };
}

void BatchReport::begin(device::Device* device) {
  sums.clear();
  awaited_.clear();
  gradient_finite = true;
  if (device != nullptr && std::exchange(device_, device) == nullptr) {
    arrived_ = device->driver().new_event();
    pinned_ = static_cast<Pair*>(device->driver().allocate_pinned(most_from_device * sizeof(Pair)));
  }
}

void BatchReport::download(const char* name, const void* from, bool is_flag) noexcept {
  try {
    if (device_ == nullptr || awaited_.size() == most_from_device) {
      throw failed(fmt::format(
          "the model may report at most {} numbers a batch from a device, and none on the CPU",
          most_from_device));
    }
    device_->driver().copy(device::Direction::download, pinned_ + awaited_.size(), from,
                           is_flag ? sizeof(std::int32_t) : sizeof(Pair), device_->stream());
    awaited_.push_back({name, is_flag});
  } catch (const std::exception& thrown) {
    failure_ = as_failure(thrown);
  }
}

void BatchReport::end() {
  if (failure_) {
    throw Failure(*failure_);
  }
  if (device_ != nullptr) {
    device_->driver().record(arrived_, device_->stream());
  }
}

void BatchReport::fetch() {
  if (device_ != nullptr) {
    device_->await(arrived_);
  }
  for (std::size_t at = 0; at < awaited_.size(); ++at) {
    if (awaited_[at].is_flag) {
      std::int32_t flag = 0;
      std::memcpy(&flag, pinned_ + at, sizeof(flag));
      gradient_finite = gradient_finite && flag == 0;
    } else {
      sums.add(awaited_[at].name, pinned_[at][0], pinned_[at][1]);
    }
  }
}

bool BatchReport::has(std::string_view name) const {
  return sums.sum_of(name) || std::ranges::count(awaited_, name, &Awaited::name) > 0;
}

BatchReport& Reports::begin() {
  invariant(unread() < reports_.size(), "a report is read before its place is used again");
  BatchReport& report = reports_[begun_++ % reports_.size()];
  report.begin(device_);
  return report;
}

const BatchReport& Reports::read() {
  BatchReport& report = reports_[read_++ % reports_.size()];
  report.fetch();
  return report;
}

BatchResult result_of(const BatchReport& report, unsigned rank) {
  BatchResult result{report.sums, {}, 0};
  if (!std::isfinite(report.sums.sum_of("loss").value_or(0))) {
    result.non_finite_ranks.push_back(rank);
  }
  result.skipping_ranks = !report.gradient_finite || !result.non_finite_ranks.empty() ? 1 : 0;
  return result;
}

}  // namespace stoker::runtime
