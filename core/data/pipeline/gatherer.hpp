#pragma once

#include <cstdint>
#include <vector>

#include "data/ring/slot.hpp"

namespace stoker::data {

// Collects the fields of a batch that aren't dense, since their place depends on all of its
// samples.
class Gatherer {
 public:
  void begin_batch(const plugin::SetInfo& set);

  // As stoker_sample.allocate.
  void* allocate(std::size_t field, const std::int64_t* shape);
  // One of these two follows each sample.
  void keep_sample();
  void drop_sample();

  // With the lengths of the padded ones, in their dense places.
  void append_to(Slot& slot) const;

 private:
  struct Gathered {
    std::size_t number;
    const plugin::FieldInfo* field;
    std::vector<std::byte> values;  // and room beyond them
    std::vector<std::int64_t> offsets;
    std::vector<std::int64_t> shapes;
    std::uint64_t pending_bytes;
    bool is_allocated;  // by the present sample

    std::uint64_t kept_bytes() const {
      return static_cast<std::uint64_t>(offsets.back()) * field->element_bytes();
    }
  };

  void append_padded(const Gathered& gathered, Slot& slot) const;

  const plugin::SetInfo* set_ = nullptr;
  std::vector<Gathered> gathered_;
  std::size_t count_ = 0;  // of them in use
};

}  // namespace stoker::data
