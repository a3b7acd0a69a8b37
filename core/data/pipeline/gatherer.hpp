#pragma once

#include <cstdint>
#include <vector>

#include "data/ring/slot.hpp"

namespace stoker::data {

// Collects a batch's non-dense fields, whose place in the slot depends on all of the samples.
class Gatherer {
 public:
  void begin_batch(const plugin::SetInfo& set);

  // Implements stoker_sample.allocate.
  void* allocate(std::size_t field, const std::int64_t* shape);
  // Call either keep_sample() or drop_sample() after each sample.
  void keep_sample();
  void drop_sample();

  // Also writes the lengths of padded fields into their dense columns.
  void append_to(Slot& slot) const;

 private:
  struct Gathered {
    std::size_t number;
    const plugin::FieldInfo* field;
    std::vector<std::byte> values;  // may be larger than the values in it
    std::vector<std::int64_t> offsets;
    std::vector<std::int64_t> shapes;
    std::uint64_t pending_bytes;
    bool is_allocated;  // by the current sample

    std::uint64_t kept_bytes() const {
      return static_cast<std::uint64_t>(offsets.back()) * field->element_bytes();
    }
  };

  void append_padded(const Gathered& gathered, Slot& slot) const;

  const plugin::SetInfo* set_ = nullptr;
  std::vector<Gathered> gathered_;
  std::size_t count_ = 0;  // the entries of gathered_ that are in use
};

}  // namespace stoker::data
