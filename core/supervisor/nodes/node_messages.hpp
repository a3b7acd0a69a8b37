// The messages between node 0's supervisor and a node. They are the same whether or not a network
// lies between the two.
#pragma once

#include <string>
#include <variant>

#include "ipc/messages.hpp"
#include "supervisor/nodes/node_status.hpp"
#include "supervisor/policy/lifecycle.hpp"

namespace stoker::supervisor {

namespace command {

struct Start {
  std::uint64_t attempt;
  bool restarted;
  ipc::Recovery recovery;
  // These three are for a script.
  std::uint64_t step = 0;
  std::string master_address{};
  std::uint16_t master_port = 0;

  STOKER_MEMBERS(attempt, restarted, recovery, step, master_address, master_port)
};
struct End {
  bool keeps_spares = false;
};
// Asks the ranks to save and stop.
struct Stop {
  int signal;
};
// Tells the plugins' hooks of the signal, and does nothing else.
struct Notify {
  int signal;
};
struct Save {
  int signal;  // 0 if no signal has asked for it
};
// A script's ranks wait at their next chance to save, until SaveScript or TakeSnapshot has named a
// step. The node answers with event::RanksHeld.
struct HoldRanks {};
// With a `stop_signal`, the ranks wait for that once they have saved.
struct SaveScript {
  std::uint64_t request;
  int stop_signal;
  std::uint64_t step = 0;
  STOKER_MEMBERS(request, stop_signal, step)
};
struct TakeSnapshot {
  std::uint64_t number;
  std::uint64_t step = 0;  // only a script's ranks need to be told
  STOKER_MEMBERS(number, step)
};
// The node writes its ranks' parts to disk, and answers with event::SnapshotStaged.
struct StageSnapshot {
  std::uint64_t number;
  unsigned ranks;
  std::string transaction;
  STOKER_MEMBERS(number, ranks, transaction)
};
struct FreeSnapshots {};
struct StartSpares {};
// Libraries' signal handlers that have waited for this checkpoint may now run.
struct Saved {
  std::uint64_t step;
};
struct LogStacks {
  int signal;
};
// The run's outcome is known, so stalls no longer matter.
struct Decided {
  bool has_failed;
};
struct BanSample {
  ipc::SampleId sample;
  std::string reason;
  STOKER_MEMBERS(sample, reason)
};
struct ReplaceLoader {
  unsigned loader;
};
// Only node 0 can see that ranks wait for each other, or have issued different collectives.
struct BlameRank {
  unsigned rank;
  bool is_mismatch;
  std::string diagnosis;
  STOKER_MEMBERS(rank, is_mismatch, diagnosis)
};
// Only node 0 can see that a script stands still on all nodes.
struct ReportStall {
  ScriptWatchdog::Finding finding;
  double seconds;
  std::uint64_t most_collectives;
  bool has_culprit;
};

// The node answers with event::Late.
struct ExplainLateness {
  std::string what;
  STOKER_MEMBERS(what)
};
// The node answers with event::Stacks.
struct TakeStacks {
  std::string id;
  STOKER_MEMBERS(id)
};
struct RecordReadings {
  std::uint64_t step;
  Value speeds;
  STOKER_MEMBERS(step, speeds)
};
// The fewest collectives that any rank has issued: through the host, and in its model's own group.
struct CollectiveCounts {
  std::uint64_t fewest_collectives;
  std::uint64_t fewest_own;
};
// The node exits with `status` once node 0 has gone, or after `seconds` of silence.
struct Leave {
  int status;
  double seconds;
};
struct AdoptCode {
  std::string archive;
  STOKER_MEMBERS(archive)
};

}  // namespace command

using NodeCommand =
    std::variant<command::Start, command::End, command::Stop, command::Notify, command::Save,
                 command::Saved, command::LogStacks, command::Decided, command::BanSample,
                 command::ReplaceLoader, ipc::PeerAddresses, ipc::PartsDone, command::BlameRank,
                 command::ExplainLateness, command::TakeStacks, command::RecordReadings,
                 command::CollectiveCounts, command::ReportStall, command::SaveScript,
                 command::TakeSnapshot, command::StageSnapshot, command::FreeSnapshots,
                 command::StartSpares, command::HoldRanks>;
// Leave and AdoptCode are handled by the other node's supervisor, not by its Node.
using LeaderMessage = std::variant<NodeCommand, command::Leave, command::AdoptCode>;

// What the node on which an incident happened knows about it. Node 0 adds the consequence.
struct IncidentDetails {
  std::string kind;
  std::string role;
  unsigned number;
  std::string process;  // the name of the process's log
  std::uint64_t step;
  std::string diagnosis;
  std::string crash_stack;
  std::string host;
  std::string activities;
  std::string stacks;
  std::string trends;
  std::string output;
  STOKER_MEMBERS(kind, role, number, process, step, diagnosis, crash_stack, host, activities,
                 stacks, trends, output)
};

namespace event {

struct ProcessFailed {
  Fault fault;
  std::string sample_fault;
  std::optional<IncidentDetails> details;  // empty for a permanent error, which gets no report
  std::optional<int> script_status{};
  STOKER_MEMBERS(fault, sample_fault, details, script_status)
};
// A script's rank replaces this loader by itself.
struct LoaderLost {
  IncidentDetails details;
  STOKER_MEMBERS(details)
};
struct Late {
  IncidentDetails details;
  bool was_saving;  // false for a script that has no handler of its own
  STOKER_MEMBERS(details, was_saving)
};
struct Stacks {
  std::string id;
  std::string text;
  STOKER_MEMBERS(id, text)
};
struct FolderHangs {
  std::string diagnosis;
  STOKER_MEMBERS(diagnosis)
};
// The node's part of a script has completed, or has exited after a stop signal.
struct ScriptEnded {
  int status;
};

// A script has loaded an optimizer that had made this many steps.
struct ScriptResumed {
  std::uint64_t step;
};

// A script has registered its state. It has been given that of this step, or 0 without a
// checkpoint.
struct ScriptRestored {
  std::uint64_t step;
};
// A script has come to a point at which it can be saved, or has left its loop.
struct ScriptCanSave {
  bool can_save;
};
struct RanksHeld {
  std::uint64_t step;  // the first at which all of the node's ranks can still save
  STOKER_MEMBERS(step)
};
// A rank has written its files of a checkpoint, or has failed to.
struct ScriptPart {
  std::uint64_t step;
  std::string transaction;
  std::uint64_t request;  // 0 if nobody has asked for it
  unsigned rank;
  unsigned ranks;
  bool is_last;  // the rank is exiting
  double seconds;
  Value manifest;
  std::string error;
  STOKER_MEMBERS(step, transaction, request, rank, ranks, is_last, seconds, manifest, error)
};
struct MemoryIsShort {
  std::string reason;
  STOKER_MEMBERS(reason)
};
struct SnapshotStaged {
  struct Part {
    unsigned rank;
    Value manifest;
    STOKER_MEMBERS(rank, manifest)
  };
  std::string transaction;
  std::vector<Part> parts{};
  std::string error{};
  STOKER_MEMBERS(transaction, parts, error)
};

// All of the node's ranks and loaders are gone.
struct Ended {};
// Another node's supervisor has received a signal.
struct Signal {
  int signal;
};
// Another node's supervisor gives up.
struct Gone {
  std::string reason;
  STOKER_MEMBERS(reason)
};

}  // namespace event

using NodeEvent =
    std::variant<NodeStatus, event::ProcessFailed, event::LoaderLost, event::Late, event::Stacks,
                 event::FolderHangs, event::ScriptEnded, event::ScriptResumed,
                 event::ScriptRestored, event::ScriptCanSave, event::ScriptPart, event::Ended,
                 event::Signal, event::Gone, ipc::ListeningAt, ipc::ProgressRecord,
                 ipc::PartWritten, ipc::AwaitParts, ipc::CheckpointSaved, ipc::Finished,
                 ipc::RebuildRanks, ipc::SnapshotTaken, event::SnapshotStaged, event::MemoryIsShort,
                 event::RanksHeld>;

// An event carries its attempt, since it may arrive over the network after that attempt has ended.
struct RemoteEvent {
  std::optional<std::uint64_t> attempt;  // nothing if the event counts in any attempt
  NodeEvent event;
  STOKER_MEMBERS(attempt, event)
};
struct RemoteOutput {
  std::string process;
  std::string text;
  STOKER_MEMBERS(process, text)
};
struct RemoteShown {
  int target;
  std::string text;

  STOKER_MEMBERS(target, text)
};

struct RemoteStacks {
  std::string heading;
  std::string text;
  STOKER_MEMBERS(heading, text)
};

using FollowerMessage =
    std::variant<RemoteEvent, ipc::JournalRecord, RemoteOutput, RemoteShown, RemoteStacks>;

}  // namespace stoker::supervisor
