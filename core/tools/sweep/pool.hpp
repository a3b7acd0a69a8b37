#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "config/settings.hpp"
#include "storage/sweep/ranking.hpp"
#include "supervisor/loop/context.hpp"
#include "tools/sweep/slots.hpp"

namespace stoker::sweep {

// The role in which a trial's keeper starts. The trial's command follows the role's arguments.
inline constexpr std::string_view trial_role = "trial";

// Runs trials side by side. Each has a keeper of its own, and so watches and restarts itself.
class SweepPool {
 public:
  SweepPool(supervisor::Context& context, Folder folder, const std::vector<Slot>& slots,
            config::RuntimeSettings runtime, std::string metric, os::Path code);

  // Returns the signal that has stopped the sweep or one of its trials, or else 0.
  int run(const std::vector<Trial>& trials);

 private:
  struct Place {
    Slot slot;
    Trial trial{};
    pid_t pid = 0;
  };

  bool is_busy() const;
  void start(Place& place);
  void collect();
  void pass_on(int signal);
  void tell_of_end(const Trial& trial, const os::Exit& exit);
  void tell_of_progress();
  void say(std::string_view level, const std::string& text);

  supervisor::Context* context_;
  Folder folder_;
  config::RuntimeSettings runtime_;
  std::string metric_;
  os::Path code_;  // "" if the user has no code
  std::vector<Place> places_;
  std::deque<Trial> waiting_;
  std::size_t ended_ = 0;
  std::size_t total_ = 0;
  int stop_signal_ = 0;
  std::optional<double> abort_time_;
};

}  // namespace stoker::sweep
