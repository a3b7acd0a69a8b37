// Uses every safe hook, and writes a line to the file `calls` for each.
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <thread>

#include "both_kinds.hpp"
#include "mischief.hpp"

namespace {

std::string process_role;

void note(const std::string& call) {
  mischief::append_line("calls", process_role + " " NAME " " + call);
}

class Polite {
 public:
  static stoker::OptionList options() {
    using stoker::Option;
    return {Option::text("hang_in", "")
                .words({"", "signal", "shutdown"})
                .defaults_to("\"\"")
                .resumable(),
            Option::boolean("crash_on_signal", "").defaults_to("false"),
            Option::boolean("fail_hooks", "").defaults_to("false"),
            Option::duration("slow_setup", "Starting and saving take this long, with progress.")
                .defaults_to("0s"),
            Option::integer("wait_for_stop_at", "Long work at this step, which a stop cuts short."),
            Option::text("helper", "A command to spawn at step or sample 3.").list(),
            Option::boolean("keep_helper", "").defaults_to("false")};
  }

  static void on_process_start(const stoker_process& process) {
    process_role = process.role;
    note("process_start");
  }

  explicit Polite(const stoker::Context& context) : options_(context.options), host_(context.host) {
    note("create");
    work_slowly();
  }
  Polite(const Polite&) = delete;
  Polite& operator=(const Polite&) = delete;
  ~Polite() { note("destroy"); }

  void act(std::uint64_t at) {
    if (at == options_.get<std::uint64_t>("wait_for_stop_at", 0) && at > 0) {
      mischief::append_line("waiting.reached", "");
      stop_requested_.wait(false);
    }
    if (at == 3 && options_.has("helper") && !helper_) {
      helper_ = host_.spawn({options_.get<std::vector<std::string>>("helper"), {"GREETING=a b"}});
      note("spawned " + std::to_string(helper_->pid()));
      if (!options_.get<bool>("keep_helper")) {
        note("helper exited " + std::to_string(helper_->wait(100).value()));
      }
    }
  }

  void on_signal(int signal) {
    note("signal " + std::to_string(signal) + (::gettid() == ::getpid() ? "" : " on a thread"));
    if (options_.get<bool>("crash_on_signal")) {
      mischief::write_to_nowhere();
    }
    misbehave("signal");
  }

  void on_stop_request(int signal) {
    note("stop " + std::to_string(signal));
    stop_requested_ = true;
    stop_requested_.notify_all();
  }

  void on_shutdown() {
    std::error_code ignored;
    note(std::filesystem::is_empty("run/checkpoints", ignored) ? "shutdown, unsaved" : "shutdown");
    misbehave("shutdown");
  }

  void save(stoker::StateWriter /*writer*/) const { work_slowly(); }
  static void load(stoker::StateReader /*reader*/) {}

 private:
  void misbehave(const std::string& hook) const {
    if (options_.get<std::string>("hang_in") == hook && process_role != "probe") {
      mischief::wait_for_ever();
    }
    if (options_.get<bool>("fail_hooks")) {
      throw std::runtime_error("a scripted error");
    }
  }

  void work_slowly() const {
    const auto end = std::chrono::steady_clock::now() +
                     std::chrono::duration<double>(options_.get<double>("slow_setup"));
    while (std::chrono::steady_clock::now() < end) {
      host_.progress();
      ::usleep(1000);
    }
  }

  stoker::Options options_;
  stoker::Host host_;
  std::atomic<bool> stop_requested_ = false;
  std::optional<stoker::Helper> helper_;
};

}  // namespace

extern "C" const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  return mischief::plugin_of_kind<Polite>(kind, NAME);
}
