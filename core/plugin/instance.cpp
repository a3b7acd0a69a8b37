#include "plugin/instance.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdint>

#include "guard/guard.hpp"
#include "os/signals.hpp"
#include "os/spawn.hpp"
#include "plugin/guarding.hpp"
#include "plugin/relay.hpp"

namespace stoker::plugin {

namespace {

// The library's constructors run now.
stoker_plugin load_for(const config::PluginUse& use, Services& services) {
  services.post->set_plugin(use.number);
  const stoker_plugin loaded = load(services.libraries[use.plugin].text(), use.kind);
  services.post->set_plugin(0);
  return loaded;
}

pid_t spawn_helper(const stoker_command& command) {
  if (command.arguments == nullptr || *command.arguments == nullptr) {
    throw failed("`spawn` needs the name of a program");
  }
  os::Launch launch{.program = *command.arguments,
                    .fds = {command.input, command.output < 0 ? STDOUT_FILENO : command.output,
                            command.errors < 0 ? STDERR_FILENO : command.errors}};
  if (command.takes_signals == 0) {
    launch.blocked_signals = os::request_signals();
  }
  for (const char* const* word = command.arguments; *word != nullptr; ++word) {
    launch.arguments.emplace_back(*word);
  }
  for (const char* const* entry = command.environment; entry != nullptr && *entry != nullptr;
       ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals == std::string_view::npos) {
      throw failed(fmt::format("`spawn` takes variables as NAME=value, not as '{}'", text));
    }
    launch.environment.emplace_back(text.substr(0, equals), text.substr(equals + 1));
  }
  return os::spawn(launch);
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
      context_{sizeof(stoker_context), &host_, options_.raw(), run} {
  offer_services(threads);
}

Instance::~Instance() {
  if (!created_) {
    return;
  }
  link::Post& post = *services_->post;
  const link::Phase before = post.phase();
  Relay::of_this_process().remove(*this);
  shut_down();
  if (plugin_.destroy != nullptr) {
    post.enter(link::Phase::in_destructor);
    post.set_plugin(use_.number);
    plugin_.destroy(object_);
    leave(post);
  }
  post.enter(before);
}

void Instance::create() {
  services_->post->advance();
  if (lifecycle_.process_start != nullptr && services_->started.insert(use_.plugin).second) {
    const link::Child& child = *services_->child;
    const stoker_process process{sizeof(stoker_process), child.role().c_str(), child.number()};
    call(lifecycle_.process_start, &process);
  }
  call(plugin_.create, &context_, &object_);
  created_ = true;
  guard::reclaim_signals();
  Relay::of_this_process().add(*this);
}

void Instance::leave(link::Post& post) {
  if (is_forked_child()) {
    os::write_fully(STDERR_FILENO,
                    "stoker: a forked child returned from its plugin, and was ended; it should "
                    "exec, or call _exit\n");
    ::_exit(1);
  }
  post.set_plugin(0);
}

template <class Function, class... Arguments>
void Instance::call_hook(link::Post& post, link::Phase phase, Function hook,
                         Arguments... arguments) {
  if (hook == nullptr) {
    return;
  }
  ErrorSink error;  // the member may be in use on another thread
  post.enter(phase);
  post.set_plugin(use_.number);
  const stoker_status status = hook(object_, arguments..., &error);
  leave(post);
  if (status != STOKER_OK) {
    const std::string text = fmt::format("{} failed: {}", link::phase_name(phase), error.text);
    host_.log(&host_, STOKER_LOG_WARNING, text.c_str());
  }
}

void Instance::tell(SignalHook hook, int signal, link::Post& post) {
  call_hook(post, link::Phase::in_signal_hook, lifecycle_.*hook, signal);
}

void Instance::shut_down() {
  call_hook(*services_->post, link::Phase::in_shutdown_hook,
            std::exchange(lifecycle_.shutdown, nullptr));
}

void Instance::offer_services(unsigned threads) {
  host_.owner = this;
  host_.size = sizeof(stoker_host);
  host_.table = use_.table.c_str();
  host_.rank = 0;
  host_.ranks = 1;
  host_.threads = threads;
  host_.random_key = stream_key(services_->seed, "plugin " + use_.table);
  host_.extension = [](const stoker_host* /*self*/, const char* /*name*/) -> const void* {
    return nullptr;
  };
  host_.log = [](const stoker_host* self, stoker_log_level level, const char* text) noexcept {
    const Services& services = *owner_of(self).services_;
    if (!services.muted && !is_forked_child()) {
      services.child->record(link::log_record(level == STOKER_LOG_INFO ? "info" : "warning",
                                              fmt::format("{}: {}", self->table, text)));
      services.child->channel().flush();
    }
  };
  host_.progress = [](const stoker_host* self) {
    if (!is_forked_child()) {
      link::Seat& seat = owner_of(self).services_->child->seat();
      (Relay::is_this_thread() ? seat.relay : seat.main).advance();
    }
  };
  host_.spawn = [](const stoker_host* /*self*/, const stoker_command* command, std::int32_t* pid,
                   stoker_error* error) {
    return answering(error, [&] { *pid = spawn_helper(at_our_size(command)); });
  };
  host_.cache = [](const stoker_host* self, const char* key, stoker_build_fn build, void* context,
                   const void** data, std::size_t* bytes, stoker_error* error) {
    Instance& owner = owner_of(self);
    stoker_status built = STOKER_OK;
    const stoker_status mapped = answering(error, [&] {
      std::string_view entry;
      built =
          owner.services_->cache.get(owner.use_.plugin + " " + key, build, context, entry, error);
      *data = entry.data();
      *bytes = entry.size();
    });
    return mapped != STOKER_OK ? mapped : built;
  };
  host_.finish_early = [](const stoker_host* self, const char* reason) noexcept {
    owner_of(self).services_->early_finish = {self->table, reason};
  };
}

PluginFailure Instance::failure(Failure::Kind kind, const std::string& text,
                                const std::string& option) const {
  const std::string who = option.empty() ? fmt::format("{} (plugin {})", use_.table, use_.plugin)
                                         : use_.table + "." + option;
  return {kind, who + ": " + text, use_.table, option};
}

void Instance::throw_reported(stoker_status status) {
  const std::string text = std::exchange(error_.text, {});
  throw failure(kind_of(status), text.empty() ? "it failed without saying why" : text,
                std::exchange(error_.option, {}));
}

}  // namespace stoker::plugin
