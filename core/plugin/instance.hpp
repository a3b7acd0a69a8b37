#pragma once

#include <stoker/plugin.h>

#include <optional>
#include <string>

#include "config/settings.hpp"
#include "plugin/audit.hpp"
#include "plugin/errors.hpp"
#include "plugin/library.hpp"
#include "plugin/services.hpp"
#include "plugin/value_view.hpp"

namespace stoker::plugin {

// One table of the config with its plugin loaded: the host that the plugin sees and, after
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
  // It may be changed before create().
  stoker_context& context() { return context_; }
  void* object() const { return object_; }

  template <class Api>
  Api api() const {
    return at_our_size(static_cast<const Api*>(plugin_.api));
  }

  // All zeros if the plugin doesn't offer it.
  template <class Table>
  Table offered(const char* name) const {
    const void* table = plugin_.extension != nullptr ? plugin_.extension(name) : nullptr;
    return table != nullptr ? at_our_size(static_cast<const Table*>(table)) : Table{};
  }

  // Calls a function of the plugin, which takes its stoker_error last, and throws what it reports.
  template <class Function, class... Arguments>
  void call(Function function, Arguments... arguments) {
    services_->post->set_plugin(use_.number);
    if (ledger_) {
      ledger_->begin_call();
    }
    const stoker_status status = function(arguments..., &error_);
    leave(*services_->post);
    if (ledger_) {
      ledger_->end_call();
    }
    if (status != STOKER_OK) {
      throw_reported(status);
    }
  }

  // For what the host does when the plugin calls it back, and frees only later.
  void work_as_host(const std::function<void()>& work) { ledger_ ? ledger_->excuse(work) : work(); }

  // On the thread that `post` belongs to.
  using SignalHook = decltype(&stoker_lifecycle::on_signal);
  void tell(SignalHook hook, int signal, link::Post& post);
  // Only the first call counts.
  void shut_down();

  // Blames the plugin.
  PluginFailure failure(Failure::Kind kind, const std::string& text,
                        const std::string& option = "") const;

 private:
  struct Host : stoker_host {
    Instance* owner;
  };

  static Instance& owner_of(const stoker_host* host) {
    return *static_cast<const Host*>(host)->owner;
  }
  static void leave(link::Post& post);
  template <class Function, class... Arguments>
  void call_hook(link::Post& post, link::Phase phase, Function hook, Arguments... arguments);
  // These are in host.cpp.
  void offer_services(unsigned threads);
  void offer_logging();
  static const void* extension(const stoker_host* host, const char* name);
  template <class Body>
  static stoker_status with_logbook(const stoker_host* self, stoker_error* error, Body body);

  void try_lifetimes();
  [[noreturn]] void throw_reported(stoker_status status);

  config::PluginUse use_;
  Services* services_;
  std::optional<Ledger> ledger_;  // first, since a library may act while it is loaded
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
