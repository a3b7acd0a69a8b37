// STOKER_MODEL("name", T) exports a model. abi/model.h has the contracts.
//
//   void train(Batch batch, Report report);
//   void save(StateWriter writer);
//   void load(StateReader reader);
//   void evaluate(Batch batch, Report report);              optional
//   void end_evaluation(const stoker_set& set, Report report);    optional
//   void after_evaluation(Evaluation evaluation);           optional
//   void after_epoch(const stoker_clock& clock);            optional
//   void predict(Batch batch, Outputs outputs);             optional
//   static MetricNames check(const Context& context);       optional
//   std::string numerics();                                 optional
//   static void check_device(DLDeviceType type);            optional
//   static constexpr bool spans_ranks = true;               optional
//   static constexpr bool takes_weights = true;             optional
//   static constexpr bool takes_micro_batches = true;       optional
#pragma once

#include <stoker/cpp/batch.hpp>
#include <stoker/cpp/entry.hpp>
#include <stoker/cpp/hook.hpp>
#include <stoker/cpp/state.hpp>
#include <vector>

namespace stoker {

// Names all metrics that `evaluate` reports, as static strings. It is empty if they aren't known.
using MetricNames = std::vector<const char*>;

class Report {
 public:
  explicit Report(stoker_report* raw) : raw_(raw) {}

  void add(const char* name, double sum, double weight) const {
    raw_->add(raw_, name, sum, weight);
  }
  void not_finite() const { raw_->not_finite(raw_); }
  void add_from_device(const char* name, const double* sum_and_weight) const {
    raw_->add_from_device(raw_, name, sum_and_weight);
  }
  void not_finite_if(const std::int32_t* flag_on_device) const {
    raw_->not_finite_if(raw_, flag_on_device);
  }

 private:
  stoker_report* raw_;
};

class Outputs {
 public:
  explicit Outputs(stoker_outputs* raw) : raw_(raw) {}

  // The shape begins with the batch's rows.
  template <class T>
  void put(const char* name, const T* values, const Shape& shape,
           DLDevice memory = {kDLCPU, 0}) const {
    put(name, tensor_of(values, shape, memory));
  }

  void put(const char* name, const DLTensor& rows) const {
    detail::throwing(raw_->put, raw_, name, &rows);
  }

  void put(const char* name, const std::vector<std::string>& texts) const {
    std::vector<const char*> pointers(texts.size());
    std::transform(texts.begin(), texts.end(), pointers.begin(),
                   [](const std::string& text) { return text.c_str(); });
    detail::throwing(raw_->put_texts, raw_, name, pointers.size(), pointers.data());
  }

 private:
  stoker_outputs* raw_;
};

namespace detail {

template <class T>
static stoker_status check_model(const stoker_context* context, const char* const** metrics,
                                 stoker_error* error) {
  return catching(error, [&] {
    static MetricNames names;
    names = T::check(Context(context));
    if (!names.empty()) {
      names.push_back(nullptr);
      *metrics = names.data();
    }
  });
}

template <class T>
static const stoker_plugin* model_plugin(const char* name) {
  using Holder = Instance<T>;
  static const stoker_model_api table = [] {
    stoker_model_api api{};
    api.size = sizeof(api);
    api.train = [](void* self, const stoker_batch* batch, stoker_report* report,
                   stoker_error* error) {
      return with<Holder>(self, error,
                          [&](Holder& held) { held.object.train(Batch(batch), Report(report)); });
    };
    offer_state<T>(api);
    offer_callbacks<T>(api);
    if constexpr (requires { &T::evaluate; }) {
      api.evaluate = [](void* self, const stoker_batch* batch, stoker_report* report,
                        stoker_error* error) {
        return with<Holder>(
            self, error, [&](Holder& held) { held.object.evaluate(Batch(batch), Report(report)); });
      };
    }
    if constexpr (requires { &T::end_evaluation; }) {
      api.end_evaluation = [](void* self, const stoker_set* set, const stoker_clock* /*clock*/,
                              stoker_report* report, stoker_error* error) {
        return with<Holder>(
            self, error, [&](Holder& held) { held.object.end_evaluation(*set, Report(report)); });
      };
      api.repeats_evaluations = [](void* /*self*/) { return 1; };
    }
    if constexpr (requires { &T::predict; }) {
      api.predict = [](void* self, const stoker_batch* batch, stoker_outputs* outputs,
                       stoker_error* error) {
        return with<Holder>(self, error, [&](Holder& held) {
          held.object.predict(Batch(batch), Outputs(outputs));
        });
      };
    }
    if constexpr (requires { &T::check; }) {
      api.check = check_model<T>;
    }
    if constexpr (requires { &T::numerics; }) {
      api.numerics = [](void* self, const char** text, stoker_error* error) {
        return with<Holder>(self, error, [&](Holder& held) {
          held.lent_text = held.object.numerics();
          *text = held.lent_text.c_str();
        });
      };
    }
    if constexpr (requires { &T::check_device; }) {
      api.check_device = [](DLDeviceType type, stoker_error* error) {
        return catching(error, [&] { T::check_device(type); });
      };
    }
    if constexpr (requires { T::spans_ranks; }) {
      api.spans_ranks = T::spans_ranks;
    }
    if constexpr (requires { T::takes_weights; }) {
      api.takes_weights = T::takes_weights;
    }
    if constexpr (requires { T::takes_micro_batches; }) {
      api.takes_micro_batches = T::takes_micro_batches;
    }
    return api;
  }();
  return describe_plugin<T, Holder>(name, &table);
}

}  // namespace detail
}  // namespace stoker

#define STOKER_MODEL(name, Type) \
  STOKER_DETAIL_ENTRY(STOKER_KIND_MODEL, ::stoker::detail::model_plugin<Type>(name))
