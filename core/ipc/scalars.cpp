#include "ipc/scalars.hpp"

#include <cstring>

namespace stoker::ipc {
namespace {

struct ScalarHead {
  std::uint64_t step;
  double value;
  std::size_t name_bytes;
};

}  // namespace

void append_scalar(std::string& packed, std::uint64_t step, std::string_view name, double value) {
  const ScalarHead head{step, value, name.size()};
  packed.append(reinterpret_cast<const char*>(&head), sizeof(head)).append(name);
}

std::vector<Value> unpack_scalars(std::string_view packed) {
  std::vector<Value> steps;
  for (ScalarHead head{}; packed.size() >= sizeof(head);) {
    std::memcpy(&head, packed.data(), sizeof(head));
    const std::string_view name = packed.substr(sizeof(head), head.name_bytes);
    packed.remove_prefix(sizeof(head) + name.size());
    if (steps.empty() || steps.back()["step"].count() != head.step) {
      steps.push_back(Value::table({{"step", head.step}}));
    }
    steps.back().slot("values").set(name, head.value);
  }
  return steps;
}

}  // namespace stoker::ipc
