// Builds a stoker_plugin from a C++ type. Every kind of plugin may have:
//
//   static constexpr const char* help, version;
//   static OptionList options();
//   a constructor from const Context&, from Options, or from nothing;
//   static std::string prepare(const Context& context);     see abi/preparer.h; or void
//   static std::string lock_name(const Context& context);   both may return a std::optional
//
// and these, whose contracts are in abi/lifecycle.h:
//
//   static void on_process_start(const stoker_process& process);
//   void on_signal(int signal);
//   void on_stop_request(int signal);
//   void on_shutdown();
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <stoker/cpp/host.hpp>
#include <string>
#include <vector>

namespace stoker::detail {

// Holds a plugin's object, and owns the text that the host may read until its next call.
template <class T>
struct Instance {
  T object;
  std::string lent_text;

  explicit Instance(const Context& context) : object(construct(context)) {}

  static T construct(const Context& context) {
    if constexpr (std::is_aggregate_v<T>) {
      return T{};
    } else if constexpr (std::constructible_from<T, const Context&>) {
      return T(context);
    } else if constexpr (std::constructible_from<T, Options>) {
      return T(context.options);
    } else {
      return T();
    }
  }
};

// Runs `body` on the instance behind the host's pointer.
template <class Holder, class Body>
stoker_status with(void* instance, stoker_error* error, Body body) noexcept {
  return catching(error, [&] { body(*static_cast<Holder*>(instance)); });
}

template <class T, class Holder>
stoker_lifecycle lifecycle_of() {
  stoker_lifecycle hooks{};
  hooks.size = sizeof(hooks);
  if constexpr (requires { &T::on_process_start; }) {
    hooks.process_start = [](const stoker_process* process, stoker_error* error) {
      return catching(error, [&] { T::on_process_start(*process); });
    };
  }
  if constexpr (requires { &T::on_signal; }) {
    hooks.on_signal = [](void* self, std::int32_t signal, stoker_error* error) {
      return with<Holder>(self, error, [&](Holder& held) { held.object.on_signal(signal); });
    };
  }
  if constexpr (requires { &T::on_stop_request; }) {
    hooks.on_stop_request = [](void* self, std::int32_t signal, stoker_error* error) {
      return with<Holder>(self, error, [&](Holder& held) { held.object.on_stop_request(signal); });
    };
  }
  if constexpr (requires { &T::on_shutdown; }) {
    hooks.shutdown = [](void* self, stoker_error* error) {
      return with<Holder>(self, error, [](Holder& held) { held.object.on_shutdown(); });
    };
  }
  return hooks;
}

// Functions with static variables are static themselves. Otherwise the dynamic linker would share
// the variables between two plugins whose classes have the same name.
template <class T>
static const void* preparer_of(const char* wanted) {
  static const stoker_preparer preparer{
      sizeof(stoker_preparer),
      [](const stoker_context* context, const char** name, stoker_error* error) {
        return catching(error, [&] {
          if constexpr (requires { &T::lock_name; }) {
            static std::optional<std::string> text;
            text = T::lock_name(Context(context));
            *name = text ? text->c_str() : nullptr;
          }
        });
      },
      [](const stoker_context* context, const char** result, stoker_error* error) {
        return catching(error, [&] {
          if constexpr (std::is_void_v<decltype(T::prepare(Context(context)))>) {
            T::prepare(Context(context));
          } else {
            static std::optional<std::string> text;
            text = T::prepare(Context(context));
            *result = text ? text->c_str() : nullptr;
          }
        });
      }};
  return std::string_view(wanted) == STOKER_PREPARER_EXTENSION ? &preparer : nullptr;
}

template <class T, class Holder>
static const stoker_plugin* describe_plugin(const char* name, const void* api) {
  static OptionList options;
  static const stoker_lifecycle lifecycle = lifecycle_of<T, Holder>();
  static std::vector<const stoker_option*> pointers;
  static const stoker_plugin described = [&] {
    stoker_plugin plugin{};
    plugin.size = sizeof(stoker_plugin);
    plugin.abi_version = STOKER_ABI_VERSION;
    plugin.name = name;
    if constexpr (requires { T::version; }) {
      plugin.version = T::version;
    }
    if constexpr (requires { T::help; }) {
      plugin.help = T::help;
    }
    if constexpr (requires { T::options(); }) {
      options = T::options();
    }
    for (Option& option : options) {
      pointers.push_back(option.raw());
    }
    plugin.option_count = pointers.size();
    plugin.options = pointers.data();
    plugin.create = [](const stoker_context* context, void** instance, stoker_error* error) {
      return catching(error, [&] { *instance = new Holder(Context(context)); });
    };
    plugin.destroy = [](void* instance) { delete static_cast<Holder*>(instance); };
    plugin.api = api;
    plugin.lifecycle = &lifecycle;
    if constexpr (requires { &T::prepare; }) {
      plugin.extension = preparer_of<T>;
    }
    return plugin;
  }();
  return &described;
}

}  // namespace stoker::detail

#define STOKER_DETAIL_ENTRY(offered_kind, plugin)                         \
  extern "C" const stoker_plugin* stoker_plugin_entry(stoker_kind kind) { \
    return kind == (offered_kind) ? (plugin) : nullptr;                   \
  }
