#include "supervisor/nodes/follower.hpp"

#include <fmt/core.h>

#include "foundation/base/overloaded.hpp"
#include "foundation/os/network.hpp"
#include "ipc/kept_code.hpp"
#include "supervisor/loop/keeper.hpp"
#include "supervisor/nodes/node.hpp"

namespace stoker::supervisor {
namespace {

class Follower {
 public:
  Follower(Context& context, const ProcessPlan& process_plan)
      : context_(&context),
        process_plan_(&process_plan),
        leader_(process_plan.placement.peers.front().channel.get()),
        log_{&context.console, &context.secrets, nullptr, 0, leader_},
        node_(Node::make(context, process_plan, log_, nullptr,
                         [this](const NodeEvent& event) { pass_on(event); })) {}

  int run() {
    try {
      // Wait for node 0 to record the end, since a launcher may kill all nodes once one exits.
      while (!has_left()) {
        leader_->flush();
        node_->wait_for_events({{leader_->fd().get(), POLLIN, 0}}, leader_->has_buffered());
        pass_on_signals();
        take_commands();
        node_->process_events();
      }
    } catch (const std::exception& thrown) {
      give_up(as_failure(thrown).what());
    }
    return status_.value_or(log_.attempt == 0 ? 2 : 1);
  }

 private:
  void pass_on(const NodeEvent& event) {
    const bool is_of_attempt = !std::holds_alternative<event::Stacks>(event) &&
                               !std::holds_alternative<event::Signal>(event) &&
                               !std::holds_alternative<event::Gone>(event);
    leader_->queue<FollowerMessage>(
        RemoteEvent{is_of_attempt ? std::optional(log_.attempt) : std::nullopt, event});
  }

  bool has_left() const {
    const double silent_seconds = node_->now() - last_message_time_;
    if (status_) {
      return leader_->closed() || silent_seconds > leaving_seconds_;
    }
    const bool is_opening_folder =
        log_.attempt == 0 && silent_seconds < process_plan_->runtime.setup_seconds;
    if (const auto how = process_plan_->loss_of(*leader_, is_opening_folder ? 0 : silent_seconds)) {
      throw failed(log_.attempt == 0 ? "node 0 has not begun the run; see its own message"
                                     : "node 0 " + *how);
    }
    return false;
  }

  void pass_on_signals() {
    while (const std::optional<int> signal = context_->next_signal()) {
      if (*signal == abort_signal) {
        throw failed(context_->abort_reason());
      }
      pass_on(event::Signal{*signal});
    }
  }

  void take_commands() {
    const Overloaded visitor{[&](const NodeCommand& command) { node_->execute(command); },
                             [&](const command::Leave& leave) {
                               status_ = leave.status;
                               leaving_seconds_ = leave.seconds;
                               context_->heartbeat.settle_exit_status(leave.status);
                             },
                             [](const command::AdoptCode& adopt) {
                               // Node 0's version of a file wins, since it comes first.
                               ipc::KeptCode& code = ipc::KeptCode::of_this_process();
                               code.replace(adopt.archive + code.archive());
                             }};
    while (const auto message = leader_->poll<LeaderMessage>()) {
      last_message_time_ = node_->now();
      std::visit(visitor, *message);
    }
  }

  void give_up(const std::string& why) {
    pass_on(event::Gone{why});
    leader_->flush();
    node_->execute(command::End());
    leader_->flush();
    if (!status_) {
      context_->console.show(ipc::log_record(
          "error",
          fmt::format("node {} ({}): {}", process_plan_->placement.node, os::host_name(), why)));
    }
  }

  Context* context_;
  const ProcessPlan* process_plan_;
  ipc::Channel* leader_;
  Log log_;
  std::unique_ptr<Node> node_;
  double last_message_time_ = 0;
  std::optional<int> status_;
  double leaving_seconds_ = 0;
};

}  // namespace

int follow(Context& context, const ProcessPlan& process_plan) {
  return Follower(context, process_plan).run();
}

}  // namespace stoker::supervisor
