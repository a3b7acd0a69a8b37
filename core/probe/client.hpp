#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "config/option.hpp"
#include "link/board.hpp"
#include "link/launch.hpp"
#include "os/files.hpp"
#include "os/reaper.hpp"
#include "os/signals.hpp"

namespace stoker::probe {

// Thrown when a signal ends the wait for the probe.
struct Interrupted {
  int signal;
};

// The supervisor's handle on the probe, which is started when first needed, and again if it dies.
class Client {
 public:
  using Log = std::function<void(const Value& record)>;

  Client(const os::SignalQueue& signals, const os::Reaper& reaper, Log log);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  std::vector<config::PluginInfo> describe(const os::Path& library);

  // Only once. `job` has "config" and "libraries". What the datasets cache is then in take_cache().
  Value inspect(Value job, double timeout_seconds);

  os::Fd take_cache() { return std::move(cache_); }

 private:
  Value ask(const Value& request, std::string activity, double timeout_seconds);
  std::optional<Value> read_answer(link::Channel& channel, std::string& activity);
  std::optional<os::Exit> wait_a_moment() const;
  void end_probe();

  const os::SignalQueue* signals_;
  const os::Reaper* reaper_;
  Log log_;
  link::SharedBoard board_;
  os::Fd cache_;
  std::optional<link::Launched> probe_;
};

}  // namespace stoker::probe
