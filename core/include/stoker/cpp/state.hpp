// Saving to a checkpoint and loading from one. abi/state.h has the contracts.
#pragma once

#include <algorithm>
#include <cstring>
#include <stoker/cpp/entry.hpp>
#include <stoker/cpp/tensor.hpp>
#include <string>
#include <vector>

namespace stoker {

class StateWriter {
 public:
  explicit StateWriter(stoker_state_writer* raw) : raw_(raw) {}

  template <class T>
  void put(const char* group, const std::string& name, const T* values, const Shape& shape,
           DLDevice memory = {kDLCPU, 0}) const {
    put(group, name, tensor_of(values, shape, memory));
  }

  void put(const char* group, const std::string& name, const DLTensor& tensor) const {
    detail::throwing(raw_->put, raw_, group, name.c_str(), &tensor);
  }

  template <class T>
  void put(const char* group, const std::string& name, T scalar) const {
    put(group, name, &scalar, {});
  }

  void allow_non_finite(const std::string& name) const {
    raw_->allow_non_finite(raw_, name.c_str());
  }

  // Makes each rank keep its own tensors of the group. Call it before putting them.
  void set_per_rank(const char* group) const { raw_->set_per_rank(raw_, group); }

 private:
  stoker_state_writer* raw_;
};

class StateReader {
 public:
  explicit StateReader(stoker_state_reader* raw) : raw_(raw) {}

  // Returns null if there is no such tensor.
  const DLTensor* find(const char* group, const std::string& name) const {
    return raw_->get(raw_, group, name.c_str());
  }

  std::vector<std::string> names(const char* group) const {
    std::vector<std::string> found;
    while (const char* name = raw_->name_at(raw_, group, found.size())) {
      found.emplace_back(name);
    }
    return found;
  }

  // Throws unless the stored tensor has this type and shape.
  template <class T>
  void get(const char* group, const std::string& name, T* values, const Shape& shape) const {
    const DLTensor* stored = find(group, name);
    if (stored == nullptr || !same_dtype(stored->dtype, dtype_of<T>)) {
      throw BadInput("the checkpoint has no tensor '" + name +
                     "' of the type that the plugin needs");
    }
    if (Shape(stored->shape, stored->shape + stored->ndim) != shape) {
      throw BadInput("'" + name + "' has the shape " + shape_text(shape_of(*stored)) +
                     " in the checkpoint, but " + shape_text(shape) + " now");
    }
    if (const std::size_t count = element_count(shape); count > 0) {
      std::memcpy(values, stored->data, count * sizeof(T));
    }
  }

  template <class T>
  T get(const char* group, const std::string& name) const {
    T scalar{};
    get(group, name, &scalar, {});
    return scalar;
  }

 private:
  stoker_state_reader* raw_;
};

namespace detail {

// Fills in `save` and `load` of a model's or a hook's table.
template <class T, class Api>
void offer_state(Api& api) {
  api.save = [](void* self, stoker_state_writer* writer, stoker_error* error) {
    return with<Instance<T>>(self, error,
                             [&](Instance<T>& held) { held.object.save(StateWriter(writer)); });
  };
  api.load = [](void* self, stoker_state_reader* reader, stoker_error* error) {
    return with<Instance<T>>(self, error,
                             [&](Instance<T>& held) { held.object.load(StateReader(reader)); });
  };
}

}  // namespace detail
}  // namespace stoker
