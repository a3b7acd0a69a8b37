#include "host/plugin/instance.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "guard/guard.hpp"
#include "host/plugin/guarding.hpp"
#include "host/plugin/relay.hpp"

namespace stoker::plugin {

namespace {

// Loading runs the library's constructors, so the thread status names the plugin meanwhile.
stoker_plugin load_for(const config::PluginUse& use, Services& services) {
  services.thread_status->set_plugin(use.number);
  const stoker_plugin loaded = services.load(use);
  services.thread_status->set_plugin(0);
  return loaded;
}

}  // namespace

Instance::Instance(const config::PluginUse& use, Services& services, unsigned threads,
                   const stoker_run* run)
    : use_(use),
      services_(&services),
      plugin_(load_for(use, services)),
      lifecycle_(plugin_.lifecycle != nullptr ? at_our_size(plugin_.lifecycle)
                                              : stoker_lifecycle{}),
      options_(use.options),
      context_{sizeof(stoker_context),
               &host_,
               options_.raw(),
               run,
               services.takes_packed ? 1 : 0,
               0,
               nullptr,
               nullptr,
               services.task,
               0} {
  offer_services(threads);
}

Instance::~Instance() {
  if (!created_) {
    return;
  }
  ipc::ThreadStatus& thread_status = *services_->thread_status;
  const ipc::Phase before = thread_status.phase();
  Relay::of_this_process().remove(*this);
  shut_down();
  if (plugin_.destroy != nullptr) {
    thread_status.enter(ipc::Phase::in_destructor);
    thread_status.set_plugin(use_.number);
    plugin_.destroy(object_);
    leave(thread_status);
  }
  thread_status.enter(before);
}

void Instance::create() {
  services_->thread_status->advance();
  if (lifecycle_.process_start != nullptr && services_->started.insert(use_.plugin).second) {
    const ipc::Child& child = *services_->child;
    const stoker_process process{sizeof(stoker_process), child.role().c_str(), child.number()};
    call(lifecycle_.process_start, &process);
  }
  call(plugin_.create, &context_, &object_);
  created_ = true;
  guard::reclaim_signals();
  Relay::of_this_process().add(*this);
}

void Instance::leave(ipc::ThreadStatus& thread_status) {
  if (is_forked_child()) {
    os::write_fully(STDERR_FILENO,
                    "stoker: a forked child returned from its plugin, and was ended; it should "
                    "exec, or call _exit\n");
    ::_exit(1);
  }
  thread_status.set_plugin(0);
}

template <class Function, class... Arguments>
void Instance::call_hook(ipc::ThreadStatus& thread_status, ipc::Phase phase, Function hook,
                         Arguments... arguments) {
  if (hook == nullptr) {
    return;
  }
  ErrorSink error;  // error_ may be in use on another thread
  thread_status.enter(phase);
  thread_status.set_plugin(use_.number);
  const stoker_status status = hook(object_, arguments..., &error);
  leave(thread_status);
  if (status != STOKER_OK) {
    const std::string text = fmt::format("{} failed: {}", ipc::phase_name(phase), error.text);
    host_.log(&host_, STOKER_LOG_WARNING, text.c_str());
  }
}

void Instance::tell(SignalHook hook, int signal, ipc::ThreadStatus& thread_status) {
  call_hook(thread_status, ipc::Phase::in_signal_hook, lifecycle_.*hook, signal);
}

void Instance::shut_down() {
  call_hook(*services_->thread_status, ipc::Phase::in_shutdown_hook,
            std::exchange(lifecycle_.shutdown, nullptr));
}

PluginFailure Instance::failure(Failure::Kind kind, const std::string& text,
                                const std::string& option) const {
  const std::string who = option.empty() ? fmt::format("{} (plugin {})", use_.table, use_.plugin)
                                         : use_.table + "." + option;
  return {kind, who + ": " + text, use_.table, option};
}

void Instance::throw_reported(stoker_status status) {
  const std::string text = std::exchange(error_.text, {});
  const std::string option = std::exchange(error_.option, {});
  const Failure blamed =
      failure(kind_of(status), text.empty() ? "it failed without saying why" : text, option);
  throw PluginFailure(blamed.kind(), blamed.what(), use_.table, option, status == STOKER_REFUSED);
}

}  // namespace stoker::plugin
