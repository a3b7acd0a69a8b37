#include "launch/probe/preparation.hpp"

#include <fmt/core.h>

#include "foundation/base/text.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/os/named_lock.hpp"
#include "host/plugin/instance.hpp"

namespace stoker::probe {
namespace {

void say(plugin::Services& services, std::string_view level, const std::string& text) {
  services.child->send(ipc::JournalRecord{ipc::log_record(level, text)});
}

void wait_for_turn(os::NamedLock& lock, const std::string& table, plugin::Services& services) {
  for (std::string named; !lock.try_take(); os::sleep_seconds(0.05)) {
    if (const std::string holder = lock.holder();
        !holder.empty() && std::exchange(named, holder) != holder) {
      say(services, "info",
          fmt::format("{}: waiting while another run or node ({}) prepares", table, holder));
    }
    // Waiting counts as progress, since the other run's supervisor enforces the deadline.
    services.thread_status->advance();
  }
}

}  // namespace

void prepare(const config::PluginUse& use, plugin::Services& services, unsigned threads) {
  constexpr std::size_t most_bytes = 64U << 20U;
  plugin::Instance instance(use, services, threads, nullptr);
  const auto preparer = instance.offered<stoker_preparer>(STOKER_PREPARER_EXTENSION);
  const char* name = use.plugin.c_str();
  if (preparer.lock_name != nullptr) {
    instance.call(preparer.lock_name, &instance.context(), &name);
  }
  if (preparer.prepare == nullptr || name == nullptr) {
    return;
  }
  os::NamedLock lock(name);
  wait_for_turn(lock, use.table, services);
  const char* given = nullptr;
  instance.call(preparer.prepare, &instance.context(), &given);
  if (given == nullptr) {
    return;
  }
  const std::string result = given;
  if (result.size() > most_bytes || escape_invalid_utf8(result) != result) {
    throw instance.failure(Failure::Kind::input,
                           "the result of its `prepare` must be UTF-8, and at most 64 MiB; write "
                           "it to a file, and give the file's path");
  }
  if (!services.prepared.has(use.table)) {
    services.prepared.set(use.table, result);
  } else if (std::as_const(services.prepared)[use.table].text() != result) {
    say(services, "warning",
        use.table +
            ": `prepare` has given another result than when the run began, and the run keeps that "
            "one; to use the new one, remove prepared.json from its folder");
  }
}

}  // namespace stoker::probe
