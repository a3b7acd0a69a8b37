#pragma once

#include <stoker/plugin.h>

#include <string>

#include "config/settings.hpp"
#include "host/plugin/errors.hpp"
#include "host/plugin/library.hpp"
#include "host/plugin/services.hpp"
#include "host/plugin/value_view.hpp"

namespace stoker::plugin {

// A config table with its plugin loaded. It holds the stoker_host that the plugin sees and, after
// create(), the plugin's own object.
class Instance {
 public:
  Instance(const config::PluginUse& use, Services& services, unsigned threads,
           const stoker_run* run);
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  void create();

  const std::string& table() const { return use_.table; }
  // The caller may change the context before create().
  stoker_context& context() { return context_; }
  void* object() const { return object_; }

  template <class Api>
  Api api() const {
    return at_our_size(static_cast<const Api*>(plugin_.api));
  }

  // Returns an extension's table, which is all zeros if the plugin doesn't offer it.
  template <class Table>
  Table offered(const char* name) const {
    const void* table = plugin_.extension != nullptr ? plugin_.extension(name) : nullptr;
    return table != nullptr ? at_our_size(static_cast<const Table*>(table)) : Table{};
  }

  // Calls a function of the plugin, which takes its stoker_error last, and throws what it reports.
  template <class Function, class... Arguments>
  void call(Function function, Arguments... arguments) {
    services_->thread_status->set_plugin(use_.number);
    const stoker_status status = function(arguments..., &error_);
    leave(*services_->thread_status);
    if (status != STOKER_OK) {
      throw_reported(status);
    }
  }

  // Calls an optional function on the plugin's object. Returns false if the plugin lacks it.
  template <class Function, class... Arguments>
  bool call_optional(Function function, Arguments... arguments) {
    if (function != nullptr) {
      call(function, object_, arguments...);
    }
    return function != nullptr;
  }

  // Returns the text that an optional function gives, or "". It is valid until the next call.
  template <class Function, class... Arguments>
  const char* optional_text(Function function, Arguments... arguments) {
    const char* text = nullptr;
    call_optional(function, arguments..., &text);
    return text != nullptr ? text : "";
  }

  // Call tell() on the thread that `thread_status` belongs to.
  using SignalHook = decltype(&stoker_lifecycle::on_signal);
  void tell(SignalHook hook, int signal, ipc::ThreadStatus& thread_status);
  // Calls the plugin's shutdown hook. Further calls do nothing.
  void shut_down();

  // Returns a failure that names the plugin's table, or its option.
  PluginFailure failure(Failure::Kind kind, const std::string& text,
                        const std::string& option = "") const;

 private:
  struct Host : stoker_host {
    Instance* owner;
  };

  static Instance& owner_of(const stoker_host* host) {
    return *static_cast<const Host*>(host)->owner;
  }
  static void leave(ipc::ThreadStatus& thread_status);
  template <class Function, class... Arguments>
  void call_hook(ipc::ThreadStatus& thread_status, ipc::Phase phase, Function hook,
                 Arguments... arguments);
  // host.cpp defines these functions.
  void offer_services(unsigned threads);
  void offer_logging();
  static const void* extension(const stoker_host* host, const char* name);
  template <class Body>
  static stoker_status with_plugin_log(const stoker_host* self, stoker_error* error, Body body);

  [[noreturn]] void throw_reported(stoker_status status);

  config::PluginUse use_;
  Services* services_;
  stoker_plugin plugin_;
  stoker_lifecycle lifecycle_;
  ValueView options_;
  Host host_{};
  stoker_context context_;
  ErrorSink error_;
  void* object_ = nullptr;
  bool created_ = false;
};

}  // namespace stoker::plugin
