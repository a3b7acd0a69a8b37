#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/option.hpp"
#include "foundation/os/files.hpp"
#include "foundation/os/reaper.hpp"
#include "ipc/board.hpp"
#include "ipc/launch.hpp"
#include "launch/probe/requests.hpp"

namespace stoker::probe {

// The supervisor's handle on the probe, which is started when first needed, and again if it dies.
class Client {
 public:
  using Log = std::function<void(const Value& record)>;
  using Output = std::function<void(std::string_view printed)>;

  // `check_signals` is called whenever `signals` is readable, and often in between. It may throw.
  // `end_leftovers` ends what a probe has started.
  Client(const os::Fd& signals, std::function<void()> end_leftovers,
         std::function<void()> check_signals, Log log, Output output);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  std::vector<config::PluginInfo> describe(const os::Path& library);

  // Later requests go to a probe in this interpreter.
  void use_python(Value table);

  // The next probe that is started gets this variable too.
  void add_variable(std::pair<std::string, std::string> variable) {
    environment_.push_back(std::move(variable));
  }

  // Prepares to check many configs without running any. The probe stays alive, and answers are
  // reused. Outside a series, inspect() may be called only once.
  void begin_series() { is_series_ = true; }
  bool is_series() const { return is_series_; }
  // Ends the probe. A Python probe gets time to clean up first.
  void dismiss_probe();

  Value survey(const Survey& request, double timeout_seconds);
  struct Timeouts {
    double seconds;
    double seconds_for_sample;
    std::uint64_t most_hazards;  // how many samples may crash or hang the probe, which restarts
  };
  // The answer lists the samples that crashed or hung the probe as "hazards". Afterwards,
  // take_cache() returns what the datasets have cached.
  Value inspect(ipc::Job job, Timeouts timeouts);

  // Runs the task in its own probe. Throws if the probe crashes or hangs; table() is then to blame.
  void run_task(const RunTask& request, Timeouts timeouts);
  const std::string& table() const { return table_; }

  os::Fd take_cache() { return std::move(cache_); }

 private:
  Value ask(const Request& request, std::string activity, double timeout_seconds);
  Value ask_once(const Request& request, std::string activity, double timeout_seconds);
  std::optional<Value> read_answer(ipc::Channel& channel, std::string& activity);
  void wait_a_moment() const;
  void pass_on_output() const;
  std::optional<os::Exit> collect_probe();
  Value examine();
  void let_probe_clean_up();
  void end_probe();

  const os::Fd* signals_;
  std::function<void()> end_leftovers_;
  std::function<void()> check_signals_;
  Log log_;
  Output output_;
  os::FdPair printed_ = os::make_pipe();
  ipc::SharedBoard board_{1};
  std::string crash_stack_;
  Value python_;
  std::vector<std::pair<std::string, std::string>> environment_;
  std::string table_;  // the table that the probe is working on
  double seconds_for_sample_ = 0;

  bool is_series_ = false;
  std::map<std::string, Value> answers_;  // by request
  Value cached_for_;                      // data.train, to which the other sets conform
  Value cached_;                          // the index of what datasets have cached in a series
  os::Fd cache_;
  std::optional<ipc::Launched> probe_;
};

}  // namespace stoker::probe
