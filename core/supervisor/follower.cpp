#include "supervisor/follower.hpp"

#include <fmt/core.h>

#include "link/kept_code.hpp"
#include "os/network.hpp"
#include "supervisor/keeper.hpp"
#include "supervisor/node.hpp"

namespace stoker::supervisor {
namespace {

class Follower {
 public:
  Follower(Surroundings& surroundings, const Assignment& assignment)
      : surroundings_(&surroundings),
        assignment_(&assignment),
        leader_(assignment.placement.peers.front().channel.get()),
        log_{&surroundings.console, &surroundings.secrets, nullptr, 0, leader_},
        node_(surroundings, assignment, log_, nullptr,
              [this](const Value& event) { leader_->queue(event); }) {}

  int run() {
    try {
      // A launcher may kill all nodes once one has exited, and the first has the end to record.
      while (!has_left()) {
        leader_->flush();
        node_.wait_for_events({{leader_->fd().get(), POLLIN, 0}}, leader_->has_buffered());
        pass_on_signals();
        take_orders();
        node_.attend();
      }
    } catch (const std::exception& thrown) {
      give_up(as_failure(thrown).what());
    }
    return status_.value_or(log_.attempt == 0 ? 2 : 1);
  }

 private:
  bool has_left() const {
    const double silent_seconds = node_.now() - heard_time_;
    if (status_) {
      return leader_->closed() || silent_seconds > leaving_seconds_;
    }
    const bool is_opening_folder =
        log_.attempt == 0 && silent_seconds < assignment_->settings.runtime.setup_seconds;
    if (const auto how = assignment_->loss_of(*leader_, is_opening_folder ? 0 : silent_seconds)) {
      throw failed(log_.attempt == 0 ? "node 0 has not begun the run; see its own message"
                                     : "node 0 " + *how + "; the same command resumes the run");
    }
    return false;
  }

  void pass_on_signals() {
    while (const std::optional<int> signal = surroundings_->next_signal()) {
      if (*signal == abort_signal) {
        throw failed(surroundings_->abort_reason());
      }
      leader_->queue(Value::table({{"type", "signal"}, {"signal", *signal}}));
    }
  }

  void take_orders() {
    while (const std::optional<Value> order = leader_->poll()) {
      heard_time_ = node_.now();
      if ((*order)["type"] == Value("leave")) {
        status_ = static_cast<int>((*order)["status"].integer());
        leaving_seconds_ = (*order)["seconds"].real();
        surroundings_->pulse.settle_exit_status(*status_);
      } else if ((*order)["type"] == Value("code")) {
        // Node 0's version of a file counts, since it comes first.
        link::KeptCode& code = link::KeptCode::of_this_process();
        code.replace((*order)["archive"].text() + code.archive());
      } else {
        node_.obey(*order);
      }
    }
  }

  void give_up(const std::string& why) {
    leader_->send(Value::table({{"type", "gone"}, {"reason", why}}));
    node_.obey(Value::table({{"type", "end"}}));
    leader_->flush();
    if (!status_) {
      surroundings_->console.show(link::log_record(
          "error",
          fmt::format("node {} ({}): {}", assignment_->placement.node, os::host_name(), why)));
    }
  }

  Surroundings* surroundings_;
  const Assignment* assignment_;
  link::Channel* leader_;
  Log log_;
  Node node_;
  double heard_time_ = 0;
  std::optional<int> status_;
  double leaving_seconds_ = 0;
};

}  // namespace

int follow(Surroundings& surroundings, const Assignment& assignment) {
  return Follower(surroundings, assignment).run();
}

}  // namespace stoker::supervisor
