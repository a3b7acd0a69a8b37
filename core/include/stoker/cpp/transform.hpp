// STOKER_TRANSFORM("name", T) exports a transform. abi/transform.h has the contracts.
//
//   void apply(Rng rng, Edit edit);
//   Field describe(Field input);                       optional, if type and shape stay
//   void needs(ShapeView shape, Rng rng, Box& box);    optional
//   bool is_random();                                  optional
#pragma once

#include <optional>
#include <span>
#include <stoker/cpp/entry.hpp>
#include <stoker/cpp/field.hpp>

namespace stoker {

// Gives access to one field of one sample, and to the memory for the result.
class Edit {
 public:
  Edit(stoker_edit* raw, const Field& from, const Field& to) : raw_(raw), from_(&from), to_(&to) {}

  std::uint64_t pass() const { return raw_->pass; }
  DLDataType dtype() const { return from_->dtype; }
  ShapeView shape() const { return {raw_->shape, from_->shape.size()}; }

  std::span<const std::byte> input_bytes() const {
    return {static_cast<const std::byte*>(raw_->input), element_count(shape()) * dtype().bits / 8};
  }

  template <class T>
  std::span<const T> input() const {
    expect(same_dtype(from_->dtype, dtype_of<T>), "read it as another type than it has");
    return {static_cast<const T*>(raw_->input), element_count(shape())};
  }

  // Call either output_bytes() or output(), once.
  std::span<std::byte> output_bytes(ShapeView shape) const {
    expect(shape.size() == to_->shape.size(), "gave it another number of axes than it declared");
    void* data = nullptr;
    detail::throwing(raw_->allocate, raw_, shape.data(), &data);
    return {static_cast<std::byte*>(data), element_count(shape) * to_->dtype.bits / 8};
  }

  template <class T>
  std::span<T> output(ShapeView shape) const {
    expect(same_dtype(to_->dtype, dtype_of<T>), "wrote it as another type than it declared");
    return {reinterpret_cast<T*>(output_bytes(shape).data()), element_count(shape)};
  }

 private:
  void expect(bool holds, const char* fault) const {
    if (!holds) {
      throw Error(STOKER_FAILED, "of the field '" + from_->name + "', the plugin " + fault);
    }
  }

  stoker_edit* raw_;
  const Field* from_;
  const Field* to_;
};

namespace detail {

template <class T>
struct TransformInstance : Instance<T> {
  using Instance<T>::Instance;

  Field from{}, to{};
  std::optional<RawField> described;
};

template <class T>
static const stoker_plugin* transform_plugin(const char* name) {
  using Holder = TransformInstance<T>;
  static const stoker_transform_api table = [] {
    stoker_transform_api api{};
    api.size = sizeof(api);
    if constexpr (requires { &T::is_random; }) {
      api.is_random = [](void* self) noexcept {
        return static_cast<Holder*>(self)->object.is_random() ? 1 : 0;
      };
    }
    api.describe = [](void* self, const stoker_field* input, const stoker_field** output,
                      stoker_error* error) {
      return with<Holder>(self, error, [&](Holder& held) {
        held.to = held.from = Field::from(*input);
        if constexpr (requires { &T::describe; }) {
          held.to = held.object.describe(held.from);
        }
        *output = &held.described.emplace(held.to).raw;
      });
    };
    api.apply = [](void* self, stoker_edit* edit, stoker_error* error) {
      return with<Holder>(self, error, [&](Holder& held) {
        held.object.apply(Rng(edit->random_key), Edit(edit, held.from, held.to));
      });
    };
    if constexpr (requires { &T::needs; }) {
      api.needs = [](void* self, const std::int64_t* shape, std::uint64_t key, std::int64_t* first,
                     std::int64_t* count, stoker_error* error) {
        return with<Holder>(self, error, [&](Holder& held) {
          const std::size_t axes = held.from.shape.size();
          Box box{{first, first + axes}, {count, count + axes}};
          held.object.needs(ShapeView(shape, axes), Rng(key), box);
          std::copy_n(box.first.begin(), axes, first);
          std::copy_n(box.count.begin(), axes, count);
        });
      };
    }
    return api;
  }();
  return describe_plugin<T, Holder>(name, &table);
}

}  // namespace detail
}  // namespace stoker

#define STOKER_TRANSFORM(name, Type) \
  STOKER_DETAIL_ENTRY(STOKER_KIND_TRANSFORM, ::stoker::detail::transform_plugin<Type>(name))
