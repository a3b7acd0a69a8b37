#include "supervisor/nodes/node.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "foundation/base/units.hpp"
#include "foundation/os/network.hpp"
#include "foundation/os/signals.hpp"
#include "storage/checkpoint/snapshot_memory.hpp"
#include "supervisor/nodes/loop_node.hpp"
#include "supervisor/nodes/script_node.hpp"
#include "supervisor/output/live_status.hpp"

namespace stoker::supervisor {
namespace {

constexpr double node_tick_seconds = 0.1;

}  // namespace

std::unique_ptr<Node> Node::make(Context& context, const ProcessPlan& process_plan, Log& log,
                                 Trackers* trackers, Report report) {
  if (process_plan.script) {
    return std::make_unique<ScriptNode>(context, process_plan, log, trackers, std::move(report));
  }
  return std::make_unique<LoopNode>(context, process_plan, log, trackers, std::move(report));
}

Node::Node(Context& context, const ProcessPlan& process_plan, Log& log, Trackers* trackers,
           Report report)
    : context_(&context),
      process_plan_(&process_plan),
      log_(&log),
      trackers_(trackers),
      report_(std::move(report)),
      clock_(node_tick_seconds),
      snapshots_(std::make_shared<os::Fd>(os::make_shared_memory("stoker-snapshots"))),
      most_snapshot_bytes_(static_cast<std::uint64_t>(
          process_plan.snapshot_share * static_cast<double>(os::available_memory().bytes))) {
  const config::RuntimeSettings& runtime = process_plan.runtime;
  context.outlive_keeper(true);
  context.heartbeat.begin(
      "watching the run",
      {process_plan.debug ? 0 : process_plan.silence_seconds(),
       std::max(runtime.stop_grace_seconds, ProcessPlan::least_silence_seconds)});
}

void Node::wait_for_events(std::vector<pollfd> others, bool hurries) {
  std::vector<pollfd> wanted = std::move(others);
  wanted.push_back({context_->signals.fd().get(), POLLIN, 0});
  hurries = hurries || log_->is_full();
  if (!log_->is_full()) {
    hurries = (processes_ != nullptr && processes_->add_descriptors(wanted)) || hurries;
    hurries = (trackers_ != nullptr && trackers_->add_descriptors(wanted)) || hurries;
  }
  ::poll(wanted.data(), wanted.size(), hurries ? 1 : static_cast<int>(node_tick_seconds * 1000));
  clock_.tick();
  context_->heartbeat.beat();
}

void Node::process_events() {
  if (staged_.valid() && staged_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    report_(staged_.get());
  }
  if (processes_ == nullptr) {
    return;
  }
  read(false);
  while (const std::optional<os::Pause> pause = os::Reaper::collect_pause()) {
    monitor_->on_pause(*pause);
    if (trackers_ != nullptr) {
      trackers_->on_pause(*pause);
    }
  }
  while (const std::optional<os::Exit> exit = os::Reaper::collect()) {
    if (ChildProcess* child = processes_->find(exit->pid)) {
      handle_exit(*child, *exit);
      continue;
    }
    monitor_->on_other_exit(exit->pid);
    if (trackers_ != nullptr) {
      trackers_->on_exit(*exit);
    }
  }
  if (const auto diagnosis = looks_for_stalls_ ? monitor_->look_for_stalls() : std::nullopt) {
    report_(event::FolderHangs{*diagnosis});
  }
  watch();
  monitor_->advance();
  if (const std::string notice = context_->spares.advance(now()); !notice.empty()) {
    log_->warn(notice);
  }
  if (now() >= next_status_time_) {
    report_status();
  }
}

void Node::report_status() {
  next_status_time_ = now() + node_tick_seconds;
  const ipc::Board& board = processes_->board();
  const Placement& placement = process_plan_->placement;
  NodeStatus status{
      .step = board.step,
      .epoch = board.epoch,
      .has_stepped = board.has_stepped,
      .processes = processes_of(*processes_, placement.node > 0 ? context_->keeper : 0),
      .activities = placement.nodes > 1 ? monitor_->activities() : ""};
  watch_memory();
  list_spares(context_->spares, status.processes);
  describe_in(status);
  report_(status);
}

void Node::execute(const NodeCommand& command) {
  // Between two attempts, there are no processes for the other commands to act on.
  if (processes_ != nullptr || std::holds_alternative<command::Start>(command) ||
      std::holds_alternative<command::End>(command) ||
      std::holds_alternative<command::StageSnapshot>(command) ||
      std::holds_alternative<command::FreeSnapshots>(command)) {
    std::visit([this](const auto& held) { this->run(held); }, command);
  }
}

void Node::run(const command::Start& start) {
  log_->attempt = start.attempt;
  log_->reports = 0;
  processes_ = &start_processes(start);
  // New spares would slow this attempt's start. Early ones that it has not needed never will be.
  start.restarted ? context_->spares.keep({}, {}, 1) : context_->spares.dismiss();
  monitor_.emplace(*processes_, process_plan_->runtime, *log_, clock_, context_->keeper, trackers_);
  looks_for_stalls_ = !process_plan_->debug;
  if (process_plan_->placement.node == 0) {
    log_->record(Value::table({{"type", "start"}, {"host", os::host_name()}}));
    if (process_plan_->debug && process_plan_->debugger.empty()) {
      log_->inform(fmt::format("debugging: {} has the terminal, and `gdb -p {}` attaches to it",
                               process_plan_->runtime.ranks > 1 ? "rank 0" : "the rank",
                               processes_->all().front().process.pid));
    }
  }
  for (const ChildProcess& child : processes_->all()) {
    log_->store_output(child.log_name(), "");
  }
  report_status();
}

std::vector<pid_t> Node::lasting_children() const {
  std::vector<pid_t> pids = context_->spares.pids();
  if (trackers_ != nullptr) {
    std::ranges::copy(trackers_->pids(), std::back_inserter(pids));
  }
  return pids;
}

void Node::run(const command::StartSpares& /*start*/) {
  context_->spares.keep(wanted_spares(), process_plan_->runtime.spares,
                        std::max(process_plan_->free_cpus, 1U));
}

void Node::run(const command::StageSnapshot& stage) {
  std::packaged_task task(
      [stage, memory = snapshots_, store = checkpoint::Store(process_plan_->job.checkpoints)] {
        event::SnapshotStaged staged{stage.transaction};
        try {
          for (const auto& [rank, manifest] : checkpoint::stage_snapshot(
                   *memory, stage.number, stage.ranks, store, stage.transaction)) {
            staged.parts.push_back({rank, manifest});
          }
        } catch (const std::exception& thrown) {
          staged.error = as_failure(thrown).what();
        }
        return staged;
      });
  staged_ = task.get_future();
  // The disk may hang, so nothing waits for this thread.
  os::start_helper_thread("stoker-snapshot", [shared = std::make_shared<decltype(task)>(
                                                  std::move(task))] {
    (*shared)();
  }).detach();
}

void Node::run(const command::FreeSnapshots& /*free*/) const {
  checkpoint::free_snapshots(*snapshots_);
  if (processes_ != nullptr) {
    processes_->board().has_freed_snapshots = true;
  }
}

// Training may come to need the memory that snapshots hold.
void Node::watch_memory() {
  const std::uint64_t held = checkpoint::allocated_bytes(*snapshots_);
  if (held <= most_snapshot_bytes_ / 16) {
    return;
  }
  const os::MemoryRoom room = os::available_memory();
  if (oom_counter_.read() > first_oom_kills_) {
    report_(event::MemoryIsShort{"a process was killed for lack of memory"});
  } else if (room.bytes < held / 2) {
    report_(event::MemoryIsShort{
        fmt::format("{} leaves only {}", room.limited_by, rough_size(room.bytes))});
  }
}

void Node::run(const command::End& end) {
  if (!end.keeps_spares) {
    context_->spares.dismiss();
  }
  for (const pid_t stuck : context_->reaper.end_descendants(lasting_children())) {
    log_->warn(
        fmt::format("process {} on {} is stuck in the kernel, and will end when that lets it go",
                    stuck, os::host_name()));
  }
  if (processes_ != nullptr) {
    for (ChildProcess& child : processes_->all()) {
      child.alive = false;
    }
    // Messages that the children sent before they ended still belong to this attempt.
    read(true);
    monitor_->close();
    report_status();
  }
  monitor_.reset();
  processes_ = nullptr;
  drop_processes();
  report_(event::Ended());
}

void Node::run(const command::LogStacks& log) {
  ipc::Board& board = processes_->board();
  board.note_signal(log.signal);
  monitor_->log_stacks(os::signal_name(log.signal));
  ++board.handlers_due.at(static_cast<std::size_t>(log.signal));
  board.announce();
}

void Node::run(const command::Decided& decided) {
  looks_for_stalls_ = false;
  processes_->board().has_failed = decided.has_failed;
}

void Node::run(const command::TakeStacks& take) {
  monitor_->take_stacks([this, id = take.id](const std::string& text) {
    report_(event::Stacks{id, text});
  });
}

void Node::run(const command::RecordReadings& readings) {
  const unsigned node = process_plan_->placement.node;
  Value values = node == 0 ? readings.speeds : Value::table();
  const Value own = monitor_->readings();
  for (const auto& [name, value] : own.entries()) {
    values.set(node == 0 ? "system/" + name : fmt::format("system/node{}_{}", node, name), value);
  }
  if (!values.entries().empty()) {
    log_->record(Value::table({{"type", "readings"}, {"step", readings.step}, {"values", values}}));
  }
}

}  // namespace stoker::supervisor
