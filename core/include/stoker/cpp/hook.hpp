// STOKER_HOOK("name", T) exports a hook. abi/hook.h has the contracts; all of these are optional.
//
//   static void check(const Context& context);
//   void after_batch(Batch batch);
//   void after_evaluation(Evaluation evaluation);
//   void after_epoch(const stoker_clock& clock);
//   void save(StateWriter writer);  with  void load(StateReader reader);
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stoker/cpp/batch.hpp>
#include <stoker/cpp/entry.hpp>
#include <stoker/cpp/state.hpp>
#include <string_view>

namespace stoker {

class Evaluation {
 public:
  explicit Evaluation(const stoker_evaluation* raw) : raw_(raw) {}

  const stoker_set& set() const { return *raw_->set; }
  std::uint64_t step() const { return raw_->clock->step; }
  std::uint64_t epoch() const { return raw_->clock->epoch; }
  std::span<const stoker_metric* const> metrics() const {
    return {raw_->metrics, raw_->metric_count};
  }

  // Finds a metric by its full name, such as "valid/loss".
  std::optional<double> find(std::string_view name) const {
    for (const stoker_metric* metric : metrics()) {
      if (name == metric->name) {
        return metric->value;
      }
    }
    return std::nullopt;
  }

 private:
  const stoker_evaluation* raw_;
};

namespace detail {

// Fills in `after_evaluation` and `after_epoch` of a model's or a hook's table.
template <class T, class Api>
void offer_callbacks([[maybe_unused]] Api& api) {
  if constexpr (requires { &T::after_evaluation; }) {
    api.after_evaluation = [](void* self, const stoker_evaluation* evaluation,
                              stoker_error* error) {
      return with<Instance<T>>(self, error, [&](Instance<T>& held) {
        held.object.after_evaluation(Evaluation(evaluation));
      });
    };
  }
  if constexpr (requires { &T::after_epoch; }) {
    api.after_epoch = [](void* self, const stoker_clock* clock, stoker_error* error) {
      return with<Instance<T>>(self, error,
                               [&](Instance<T>& held) { held.object.after_epoch(*clock); });
    };
  }
}

template <class T>
static const stoker_plugin* hook_plugin(const char* name) {
  using Holder = Instance<T>;
  static const stoker_hook_api table = [] {
    stoker_hook_api api{};
    api.size = sizeof(api);
    if constexpr (requires { &T::check; }) {
      api.check = [](const stoker_context* context, stoker_error* error) {
        return catching(error, [&] { T::check(Context(context)); });
      };
    }
    if constexpr (requires { &T::after_batch; }) {
      api.after_batch = [](void* self, const stoker_batch* batch, stoker_error* error) {
        return with<Holder>(self, error,
                            [&](Holder& held) { held.object.after_batch(Batch(batch)); });
      };
    }
    offer_callbacks<T>(api);
    if constexpr (
        requires { &T::save; } || requires { &T::load; }) {
      offer_state<T>(api);
    }
    return api;
  }();
  return describe_plugin<T, Holder>(name, &table);
}

}  // namespace detail
}  // namespace stoker

#define STOKER_HOOK(name, Type) \
  STOKER_DETAIL_ENTRY(STOKER_KIND_HOOK, ::stoker::detail::hook_plugin<Type>(name))
