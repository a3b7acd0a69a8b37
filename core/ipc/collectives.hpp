// Each rank logs its collectives, so that the supervisor can tell which ranks wait for which, and
// which rank has issued a different collective from the rest.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "foundation/base/packing.hpp"

namespace stoker::ipc {

struct Collective {
  enum class Kind : std::uint8_t { all_reduce, broadcast, all_gather, barrier, agreement };

  // These arguments must be the same on all ranks.
  struct Form {
    std::uint64_t count = 0;
    std::uint32_t argument = 0;  // the reduction, or the root
    Kind kind = Kind::barrier;
    std::uint8_t type_code = 0;
    std::uint8_t type_bits = 0;
    bool on_device = false;

    bool operator==(const Form&) const = default;
    // Returns text such as "an all-reduce (sum) of 10 float32".
    std::string text() const;
  };

  std::uint64_t number = 0;  // from 1
  std::uint64_t step = 0;
  Form form;
  std::uint64_t digest = 0;  // hash of all forms up to and including this one
  bool is_done = false;
};

struct History {
  unsigned rank = 0;
  std::vector<Collective> latest;  // oldest first

  STOKER_MEMBERS(rank, latest)
};

// The log lives in shared memory. All zeros is an empty log.
class CollectiveLog {
 public:
  static constexpr std::size_t capacity = 128;

  // Logs a collective and returns its number. Only one thread may call this.
  std::uint64_t issue(const Collective::Form& form, std::uint64_t step);
  // Any thread may call this.
  void complete(std::uint64_t number);

  std::uint64_t issued() const { return issued_; }
  std::uint64_t digest() const { return entries_[issued_ % capacity].digest; }
  bool has_unfinished() const { return completed_ < issued_; }
  std::vector<Collective> latest() const;

 private:
  struct Entry {
    std::atomic<std::uint64_t> number;  // 0 while the rest is being written
    std::atomic<std::uint64_t> completed_number;
    std::atomic<std::uint64_t> step;
    std::atomic<std::uint64_t> digest;
    std::array<std::atomic<std::uint64_t>, 2> form;
  };

  std::atomic<std::uint64_t> issued_;
  std::atomic<std::uint64_t> completed_;
  std::array<Entry, capacity> entries_;
};

struct Mismatch {
  unsigned rank = 0;  // the rank that differs from the rest
  std::string text;
};

// Finds the first collective that two ranks have issued differently.
std::optional<Mismatch> find_mismatch(const std::vector<History>& histories);

inline constexpr std::size_t shown_collectives = 8;
// Lists each rank's last few collectives, for a report.
std::string histories_text(const std::vector<History>& histories);

}  // namespace stoker::ipc
