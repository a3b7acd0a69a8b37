#include "plugin/instance.hpp"

#include <fmt/core.h>

namespace stoker::plugin {

Instance::Instance(const config::PluginUse& use, Services& services, unsigned threads,
                   const stoker_run* run)
    : use_(use),
      services_(&services),
      plugin_(load(services.libraries[use.plugin].text(), use.kind)),
      options_(use.options),
      context_{sizeof(stoker_context), &host_, options_.raw(), run} {
  offer_services(threads);
}

Instance::~Instance() {
  if (created_ && plugin_.destroy != nullptr) {
    plugin_.destroy(object_);
  }
}

void Instance::create() {
  services_->post->advance();
  call(plugin_.create, &context_, &object_);
  created_ = true;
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
    if (!services.muted) {
      services.child->record(link::log_record(level == STOKER_LOG_INFO ? "info" : "warning",
                                              fmt::format("{}: {}", self->table, text)));
      services.child->channel().flush();
    }
  };
  host_.progress = [](const stoker_host* self) { owner_of(self).services_->post->advance(); };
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
