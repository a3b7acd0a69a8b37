#include "tools/plugin_test/checks/watching.hpp"

#include <stoker/abi/batcher.h>

#include <map>

#include "foundation/os/clock.hpp"
#include "foundation/os/signals.hpp"
#include "host/plugin/errors.hpp"
#include "host/plugin/guarding.hpp"
#include "host/plugin/library.hpp"
#include "storage/checkpoint/store.hpp"
#include "tools/plugin_test/checks/leak_tracker.hpp"

namespace stoker::plugin_test {
namespace {

struct Tables {
  stoker_plugin plugin;
  stoker_lifecycle lifecycle;
  stoker_dataset_api dataset;
  stoker_batcher batcher;
  stoker_transform_api transform;
  stoker_model_api model;
  stoker_hook_api hook;
  stoker_tracker_api tracker;
};

struct Watched {
  config::PluginUse use;
  plugin::Services* services = nullptr;
  Tables real{};
  Tables wrapped{};
  LeakTracker leaks{};
};

// This state is global, since the ABI's functions have no context argument for it. Signal handlers
// may read it until the process ends, so it is never destroyed.
struct Watching {
  std::map<std::uint32_t, Watched> by_number;  // the latest instance of each table
  std::atomic<Watched*> latest = nullptr;
  std::optional<std::uint64_t> unwritten_step;
};

Watching& watching() {
  static Watching& state = *new Watching();
  return state;
}

// Before each call, the host shows on the board which table's plugin it calls.
Watched& called() {
  const std::uint32_t number = watching().latest.load()->services->thread_status->plugin();
  if (const auto found = watching().by_number.find(number); found != watching().by_number.end()) {
    watching().latest = &found->second;
  }
  return *watching().latest;
}

// A snapshot that waits for the disk would pass for a leak.
void wait_for_checkpoint(const ipc::Child& child) {
  const auto step = std::exchange(watching().unwritten_step, std::nullopt);
  const checkpoint::Store store(child.job().checkpoints);
  for (int waits = 0; step && waits < 5000; ++waits, os::sleep_seconds(0.001)) {
    if (os::exists(store.path_of(*step)) && child.status().saver.phase() == ipc::Phase::idle) {
      return;
    }
  }
}

template <auto table, auto function, class... Arguments>
stoker_status measured(Arguments... arguments) {
  Watched& watched = called();
  wait_for_checkpoint(*watched.services->child);
  watched.leaks.begin_call();
  const stoker_status status = (watched.real.*table.*function)(arguments...);
  watched.leaks.end_call();
  return status;
}

template <auto table, auto... functions>
const void* measure(Watched& watched, const void* api) {
  auto& wrapped = watched.wrapped.*table;
  wrapped = watched.real.*table =
                plugin::at_our_size(static_cast<decltype(&std::as_const(wrapped))>(api));
  wrapped.size = sizeof(wrapped);
  ((wrapped.*functions != nullptr ? void(wrapped.*functions = measured<table, functions>) : void()),
   ...);
  return &wrapped;
}

// The host's copies of the tensors outlive the call, and are not the plugin's.
struct ExcusingWriter : stoker_state_writer {
  stoker_state_writer* real;

  template <auto function, class... Arguments>
  static auto forward(stoker_state_writer* self, Arguments... arguments) {
    stoker_state_writer* real = static_cast<ExcusingWriter*>(self)->real;
    const LeakTracker::Excuse excuse(called().leaks);
    return (real->*function)(real, arguments...);
  }
};

template <auto table>
stoker_status measured_save(void* instance, stoker_state_writer* real, stoker_error* error) {
  using Writer = stoker_state_writer;
  ExcusingWriter writer{
      {sizeof(Writer), ExcusingWriter::forward<&Writer::put>,
       ExcusingWriter::forward<&Writer::allow_non_finite>,
       ExcusingWriter::forward<&Writer::allocate>, ExcusingWriter::forward<&Writer::set_per_rank>,
       ExcusingWriter::forward<&Writer::allocate_shard>},
      real};
  Watched& watched = called();
  watched.leaks.begin_call();
  const stoker_status status = (watched.real.*table).save(instance, &writer, error);
  watched.leaks.end_call();
  // The save at step 0 is the sanity check's, which writes nothing.
  if (const std::uint64_t step = watched.services->child->board().step; step > 0) {
    watching().unwritten_step = step;
  }
  return status;
}

stoker_status create(const stoker_context* context, void** instance, stoker_error* error) {
  const Watched& watched = called();
  const Tables& real = watched.real;
  stoker_status status = STOKER_OK;
  // Python frees objects when it likes, and a device's memory lasts. Trackers have their own check.
  if (!watched.services->in_python.has(watched.use.plugin) && watched.use.kind != "tracker" &&
      (context->run == nullptr || context->run->device.device_type == kDLCPU)) {
    check_lifetimes(*watched.services->child, watched.use.table, [&] {
      status = real.plugin.create(context, instance, error);
      if (plugin::ErrorSink ignored; status == STOKER_OK && real.lifecycle.shutdown != nullptr) {
        real.lifecycle.shutdown(*instance, &ignored);
      }
      if (status == STOKER_OK && real.plugin.destroy != nullptr) {
        real.plugin.destroy(*instance);
      }
      return status == STOKER_OK;
    });
  }
  return status == STOKER_OK ? real.plugin.create(context, instance, error) : status;
}

stoker_status shut_down(void* instance, stoker_error* error) {
  const Watched& watched = called();
  watched.leaks.report_leaks(*watched.services->child, watched.use.table);
  const auto real = watched.real.lifecycle.shutdown;
  return real != nullptr ? real(instance, error) : stoker_status{STOKER_OK};
}

const void* extension(const char* name) {
  Watched& watched = called();
  const auto real = watched.real.plugin.extension;
  const void* table = real != nullptr ? real(name) : nullptr;
  return table != nullptr && std::string_view(name) == STOKER_BATCHER_EXTENSION
             ? measure<&Tables::batcher, &stoker_batcher::make>(watched, table)
             : table;
}

const void* wrap_api(Watched& watched, const void* api) {
  using Model = stoker_model_api;
  using Hook = stoker_hook_api;
  const std::string& kind = watched.use.kind;
  if (kind == "dataset") {
    return measure<&Tables::dataset, &stoker_dataset_api::read>(watched, api);
  }
  if (kind == "transform") {
    return measure<&Tables::transform, &stoker_transform_api::apply>(watched, api);
  }
  if (kind == "tracker") {
    return measure<&Tables::tracker, &stoker_tracker_api::deliver>(watched, api);
  }
  if (kind == "model") {
    measure<&Tables::model, &Model::train, &Model::evaluate, &Model::end_evaluation,
            &Model::after_evaluation, &Model::after_epoch>(watched, api);
    watched.wrapped.model.save = measured_save<&Tables::model>;
    return &watched.wrapped.model;
  }
  measure<&Tables::hook, &Hook::after_batch, &Hook::after_evaluation, &Hook::after_epoch>(watched,
                                                                                          api);
  watched.wrapped.hook.save =
      watched.real.hook.save != nullptr ? measured_save<&Tables::hook> : nullptr;
  return &watched.wrapped.hook;
}

stoker_plugin wrap(Watched& watched, stoker_plugin real) {
  watched.real.plugin = real;
  if (real.lifecycle != nullptr) {
    watched.wrapped.lifecycle = watched.real.lifecycle = plugin::at_our_size(real.lifecycle);
  }
  watched.wrapped.lifecycle.size = sizeof(stoker_lifecycle);
  watched.wrapped.lifecycle.shutdown = shut_down;
  real.lifecycle = &watched.wrapped.lifecycle;
  real.create = create;
  real.extension = extension;
  real.api = wrap_api(watched, real.api);
  return real;
}

Value finding_for(const guard::Notice& notice, const std::string& library) {
  using Kind = guard::Notice::Kind;
  const bool forks = notice.kind == Kind::forked || notice.kind == Kind::fork_denied;
  const std::string deed =
      forks ? "called fork"
            : (notice.kind == Kind::ignores ? "ignores " : "installed a handler for ") +
                  os::signal_name(notice.signal);
  Value record = finding(watching().latest.load()->use.table, forks ? "forks" : "signals",
                         Verdict::failed, deed);
  record.set("library", library);
  return record;
}

}  // namespace

void watch_plugins(plugin::Services& services, const std::set<std::string>& kinds) {
  services.load = [&services, kinds, load = services.load](const config::PluginUse& use) {
    if (!kinds.contains(use.kind)) {
      return load(use);
    }
    // This comes first, since a library may fork or take a signal while it is loaded.
    Watched& watched = watching().by_number[use.number] = {use, &services};
    watching().latest = &watched;
    plugin::describe_guard_notices_with(finding_for);
    return wrap(watched, load(use));
  };
}

}  // namespace stoker::plugin_test
