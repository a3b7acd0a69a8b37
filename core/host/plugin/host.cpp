// Implements the functions of an instance's stoker_host.

#include <fmt/core.h>
#include <stoker/internal/tracking.h>
#include <unistd.h>

#include <cstdint>

#include "foundation/http/module.hpp"
#include "foundation/os/module.hpp"
#include "foundation/os/signals.hpp"
#include "foundation/os/spawn.hpp"
#include "host/plugin/guarding.hpp"
#include "host/plugin/instance.hpp"
#include "host/plugin/python_helper.hpp"
#include "host/plugin/relay.hpp"

namespace stoker::plugin {
namespace {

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

http::Send* http_module() {
  static const void* const send = os::load_module("http", http::send_symbol, "libcurl");
  return reinterpret_cast<http::Send*>(const_cast<void*>(send));
}

}  // namespace

void Instance::offer_services(unsigned threads) {
  host_.owner = this;
  host_.size = sizeof(stoker_host);
  host_.table = use_.table.c_str();
  host_.rank = services_->child->rank();
  host_.ranks = services_->ranks;
  host_.threads = threads;
  host_.seed = services_->seed;
  host_.local_rank = services_->child->local_rank();
  const unsigned local_ranks = services_->child->job().place.local_ranks;
  host_.local_ranks = local_ranks > 0 ? local_ranks : host_.ranks;
  host_.random_key =
      stream_key(services_->seed, "plugin " + (use_.origin.empty() ? use_.table : use_.origin));
  host_.device = services_->device;
  host_.deterministic = services_->deterministic ? 1 : 0;
  host_.prepared = [](const stoker_host* self, const char* table) noexcept -> const char* {
    const Value& result = std::as_const(owner_of(self).services_->prepared)[table];
    return result.is_null() ? nullptr : result.text().c_str();
  };
  host_.look_at = [](const stoker_host* self, std::uint64_t index) noexcept {
    return owner_of(self).services_->look_at(self->table, index) ? 1 : 0;
  };
  host_.extension = extension;
  offer_logging();
  host_.log = [](const stoker_host* self, stoker_log_level level, const char* text) noexcept {
    const Services& services = *owner_of(self).services_;
    const bool is_info = level == STOKER_LOG_INFO;
    if (!services.muted && !is_forked_child() && (self->rank == 0 || !is_info)) {
      const std::string where = self->rank == 0 ? "" : fmt::format(" on rank {}", self->rank);
      services.child->record(ipc::log_record(is_info ? "info" : "warning",
                                             fmt::format("{}{}: {}", self->table, where, text)));
      services.child->channel().flush();
    }
  };
  host_.progress = [](const stoker_host* self) {
    if (!is_forked_child()) {
      ipc::ProcessStatus& status = owner_of(self).services_->child->status();
      (Relay::is_this_thread() ? status.relay : status.main).advance();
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

const void* Instance::extension(const stoker_host* host, const char* name) {
  const Instance& asker = owner_of(host);
  if (const auto found = asker.services_->rank_extensions.find(name);
      found != asker.services_->rank_extensions.end() && asker.context_.run != nullptr) {
    return found->second;
  }
  static const stoker_http client{
      sizeof(stoker_http), [](const stoker_host* self, const stoker_http_request* request,
                              const stoker_http_response** response, stoker_error* error) {
        Instance& owner = owner_of(self);
        http::Send* send = nullptr;
        if (const stoker_status loaded = answering(error, [&] { send = http_module(); });
            loaded != STOKER_OK) {
          return loaded;
        }
        const config::HttpSettings& settings = owner.use_.http;
        const stoker_status status =
            send({settings.proxy.c_str(), settings.ca_bundle.c_str(), settings.timeout_seconds},
                 self, at_our_size(request), response, error);
        owner.services_->retry_after_seconds =
            status == STOKER_OK ? (*response)->retry_after_seconds : 0;
        return status;
      }};
  static const stoker_python_helper python{
      sizeof(stoker_python_helper),
      [](const stoker_host* self, const char* request, const char* upload, const char** answer,
         stoker_error* error) {
        return answering(error, [&] {
          thread_local PythonHelper helper;
          const Instance& owner = owner_of(self);
          const double timeout = owner.use_.http.timeout_seconds;
          *answer = helper
                        .call(owner.services_->interpreter, request,
                              *upload != '\0' ? http::upload_timeout(timeout, upload) : timeout,
                              [&] { self->progress(self); })
                        .c_str();
        });
      }};
  if (std::string_view(name) == STOKER_PYTHON_HELPER_EXTENSION) {
    return &python;
  }
  const stoker_http* http = asker.services_->http != nullptr ? asker.services_->http : &client;
  return std::string_view(name) == STOKER_HTTP_EXTENSION ? http : nullptr;
}

template <class Body>
stoker_status Instance::with_plugin_log(const stoker_host* self, stoker_error* error, Body body) {
  return answering(error, [&] {
    if (!is_forked_child()) {
      body(owner_of(self).services_->plugin_log);
    }
  });
}

void Instance::offer_logging() {
  host_.log_scalar = [](const stoker_host* self, const char* name, double value) noexcept {
    if (!is_forked_child()) {
      owner_of(self).services_->plugin_log.scalar(name, value);
    }
  };
  host_.log_text = [](const stoker_host* self, const char* name, const char* text,
                      stoker_error* error) {
    return with_plugin_log(self, error,
                           [&](PluginLog& plugin_log) { plugin_log.text(name, text); });
  };
  host_.log_image = [](const stoker_host* self, const char* name, const std::uint8_t* pixels,
                       std::uint32_t height, std::uint32_t width, std::uint32_t channels,
                       stoker_error* error) {
    return with_plugin_log(self, error, [&](PluginLog& plugin_log) {
      plugin_log.image(name, pixels, height, width, channels);
    });
  };
  host_.log_file = [](const stoker_host* self, const char* name, const char* path,
                      stoker_error* error) {
    return with_plugin_log(self, error,
                           [&](PluginLog& plugin_log) { plugin_log.file(name, path); });
  };
}

}  // namespace stoker::plugin
