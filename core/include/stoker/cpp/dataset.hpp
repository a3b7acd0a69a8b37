// STOKER_DATASET("name", T) exports a dataset. abi/dataset.h has the contracts.
//
//   Fields fields();
//   std::uint64_t size();
//   void read(std::uint64_t index, Rng rng, Sample out);
//   std::string fingerprint();                              optional
//   std::uint64_t overlap();                                optional
//   Batches batches(std::uint64_t pass, Rng rng);           optional
//   std::int64_t label(std::uint64_t index);                optional
//   std::uint64_t length(std::uint64_t index, std::size_t field);   optional
//   std::string name(std::uint64_t index);                  optional; asked before each read
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <stoker/cpp/entry.hpp>
#include <stoker/cpp/field.hpp>
#include <string>
#include <vector>

namespace stoker {

// The batches of one pass. Each batch is a list of sample indices.
using Batches = std::vector<std::vector<std::uint64_t>>;

// A dataset writes one sample into this. Fields are numbered as in fields().
class Sample {
 public:
  Sample(stoker_sample* raw, const Fields& fields) : raw_(raw), fields_(&fields) {}

  std::uint64_t pass() const { return raw_->pass; }

  // Returns a dense field's memory in the ring slot.
  template <class T>
  std::span<T> field(std::size_t number) const {
    expect_type<T>(number);
    return {static_cast<T*>(dense(number)), element_count((*fields_)[number].shape)};
  }

  // Returns a dense field's memory as bytes, whatever its type.
  std::span<std::byte> field_bytes(std::size_t number) const {
    const Field& declared = fields_->at(number);
    return {static_cast<std::byte*>(dense(number)),
            element_count(declared.shape) * declared.dtype.bits / 8};
  }

  // Allocates a ragged or opaque field. `shape` is the field's whole shape in this sample.
  template <class T>
  std::span<T> field(std::size_t number, const Shape& shape) const {
    expect_type<T>(number);
    return {reinterpret_cast<T*>(field_bytes(number, shape).data()), element_count(shape)};
  }

  std::span<std::byte> field_bytes(std::size_t number, const Shape& shape) const {
    if (shape.size() != fields_->at(number).shape.size()) {
      misused(number, "with another number of axes than it declared");
    }
    void* data = nullptr;
    detail::throwing(raw_->allocate, raw_, number, shape.data(), &data);
    return {static_cast<std::byte*>(data),
            element_count(shape) * (*fields_)[number].dtype.bits / 8};
  }

  // Returns the part of a field that must be written. Call it after allocating it with `shape`.
  Box needed(std::size_t number, const Shape& shape) const {
    Box box{Shape(shape.size()), shape};
    detail::throwing(raw_->needed, raw_, number, box.first.data(), box.count.data());
    return box;
  }

 private:
  template <class T>
  void expect_type(std::size_t number) const {
    if (!same_dtype(fields_->at(number).dtype, dtype_of<T>)) {
      misused(number, "as another type than it declared");
    }
  }

  void* dense(std::size_t number) const {
    if (raw_->dense[number] == nullptr) {
      misused(number, "without a shape, although its shape varies");
    }
    return raw_->dense[number];
  }

  [[noreturn]] void misused(std::size_t number, const char* how) const {
    throw Error(STOKER_FAILED,
                "the plugin wrote the field '" + (*fields_)[number].name + "' " + how);
  }

  stoker_sample* raw_;
  const Fields* fields_;
};

namespace detail {

template <class T>
concept names_samples = requires(T object) {
  object.name(0);
};

template <class T>
struct DatasetInstance : Instance<T> {
  Fields fields;
  std::vector<RawField> raw_fields;
  std::vector<const stoker_field*> pointers;
  stoker_dataset_info info{};
  std::vector<std::uint64_t> listed, batch_ends;
  stoker_listing listing{};

  explicit DatasetInstance(const Context& context)
      : Instance<T>(context), fields(this->object.fields()) {
    raw_fields.reserve(fields.size());
    for (const Field& field : fields) {
      pointers.push_back(&raw_fields.emplace_back(field).raw);
    }
    info = {sizeof(stoker_dataset_info),
            static_cast<std::uint64_t>(this->object.size()),
            pointers.size(),
            pointers.data(),
            0,
            0,
            names_samples<T> ? 1 : 0,
            nullptr,
            0};
    if constexpr (requires { &T::overlap; }) {
      info.overlap = this->object.overlap();
    }
  }

  const stoker_listing* list(const Batches& batches) {
    listed.clear();
    batch_ends.clear();
    for (const std::vector<std::uint64_t>& batch : batches) {
      listed.insert(listed.end(), batch.begin(), batch.end());
      batch_ends.push_back(listed.size());
    }
    listing = {sizeof(stoker_listing), listed.size(), listed.data(), batch_ends.size(),
               batch_ends.data()};
    return &listing;
  }
};

template <class T>
static const stoker_plugin* dataset_plugin(const char* name) {
  using Holder = DatasetInstance<T>;
  static const stoker_dataset_api table = [] {
    stoker_dataset_api api{};
    api.size = sizeof(api);
    api.describe = [](void* self, const stoker_dataset_info** info, stoker_error* error) {
      return with<Holder>(self, error, [&](Holder& held) { *info = &held.info; });
    };
    api.read = [](void* self, stoker_sample* sample, stoker_error* error) {
      return with<Holder>(self, error, [&](Holder& held) {
        held.object.read(sample->index, Rng(sample->random_key), Sample(sample, held.fields));
      });
    };
    if constexpr (requires { &T::fingerprint; }) {
      api.fingerprint = [](void* self, const char** text, stoker_error* error) {
        return with<Holder>(self, error, [&](Holder& held) {
          held.lent_text = held.object.fingerprint();
          *text = held.lent_text.c_str();
        });
      };
    }
    if constexpr (requires { &T::batches; }) {
      api.list = [](void* self, std::uint64_t pass, std::uint64_t key,
                    const stoker_listing** listing, stoker_error* error) {
        return with<Holder>(self, error, [&](Holder& held) {
          *listing = held.list(held.object.batches(pass, Rng(key)));
        });
      };
    }
    if constexpr (requires { &T::label; }) {
      api.labels = [](void* self, std::int64_t* classes, stoker_error* error) {
        return with<Holder>(self, error, [&](Holder& held) {
          for (std::uint64_t index = 0; index < held.info.samples; ++index) {
            classes[index] = held.object.label(index);
          }
        });
      };
    }
    if constexpr (requires(T object) { object.length(0, 0); }) {
      api.length = [](void* self, std::uint64_t index, std::size_t field, std::uint64_t* length,
                      stoker_error* error) {
        return with<Holder>(self, error,
                            [&](Holder& held) { *length = held.object.length(index, field); });
      };
    }
    if constexpr (names_samples<T>) {
      api.name = [](void* self, std::uint64_t index, const char** text, stoker_error* error) {
        return with<Holder>(self, error, [&](Holder& held) {
          held.lent_text = held.object.name(index);
          *text = held.lent_text.c_str();
        });
      };
    }
    return api;
  }();
  return describe_plugin<T, Holder>(name, &table);
}

}  // namespace detail
}  // namespace stoker

#define STOKER_DATASET(name, Type) \
  STOKER_DETAIL_ENTRY(STOKER_KIND_DATASET, ::stoker::detail::dataset_plugin<Type>(name))
