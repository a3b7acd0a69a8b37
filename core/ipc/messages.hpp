// The messages between a supervisor and its children. Those between the supervisors of two nodes
// are in supervisor/nodes/node_messages.hpp.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "foundation/base/overloaded.hpp"
#include "ipc/job.hpp"

namespace stoker::ipc {

// docs/formats.md lists the kinds of record. No record controls the run.
struct JournalRecord {
  Value body;
  STOKER_MEMBERS(body)
};
// A "progress" record, from which the supervisor also takes the run's speed.
struct ProgressRecord {
  Value body;
  STOKER_MEMBERS(body)
};
// Scalars that plugins have logged, packed as in scalars.hpp.
struct LoggedScalars {
  double time;
  std::string packed;
  STOKER_MEMBERS(time, packed)
};
// The supervisor answers with JournalSynced.
struct SyncJournal {};
// A rank other than rank 0 has written its part of a checkpoint, or can write no more parts.
struct PartWritten {
  unsigned rank;
  std::uint64_t transaction;  // counts the attempt's saves from 1; 0 with an error
  std::string error;
  Value files{};  // their entries for the manifest

  STOKER_MEMBERS(rank, transaction, error, files)
};

// Rank 0 is ready to commit a checkpoint. The supervisor answers with PartsDone.
struct AwaitParts {
  std::uint64_t transaction;
  std::vector<unsigned> ranks;

  STOKER_MEMBERS(transaction, ranks)
};

struct CheckpointSaved {
  double time;
  std::uint64_t step;
  double seconds;
};
// A rank has taken its part of a snapshot, as supervisor/policy/snapshot_schedule.hpp describes.
struct SnapshotTaken {
  SnapshotId id;
  unsigned ranks;
  double seconds;  // how long it has paused training
  bool is_sound;
  std::string shortage;  // why it doesn't fit in memory
  STOKER_MEMBERS(id, ranks, seconds, is_sound, shortage)
};
// A rank lists the address at which it listens for each other rank. The answer is PeerAddresses.
struct ListeningAt {
  unsigned rank;
  std::string proof;
  std::vector<std::string> addresses;
  STOKER_MEMBERS(rank, proof, addresses)
};
// The sanity check has changed the model, so the ranks must be started again.
struct RebuildRanks {};
// A child's last message, unless it sends a Failure.
struct Finished {
  int signal = 0;        // the signal that stopped the child, if any
  std::string reason{};  // why training has ended early
  Value result{};
  STOKER_MEMBERS(signal, reason, result)
};
// A tracker's last message.
struct Undelivered {
  // These say what would deliver the rest. `none` is for records that are refused for good.
  enum class Cure : std::uint8_t { none, sync, correct_and_sync };

  std::string reason{};  // empty if everything was delivered
  Cure cure = Cure::none;

  // Keeps the problem that asks the most of the user.
  void add(const Undelivered& other) {
    if (reason.empty() || other.cure > cure) {
      *this = other;
    }
  }

  STOKER_MEMBERS(reason, cure)
};
struct TrackerUrl {
  std::string url;
  STOKER_MEMBERS(url)
};
struct TrackerRequestsStop {
  std::string reason;
  STOKER_MEMBERS(reason)
};
struct ProbeActivity {
  std::string activity;
  std::string table;
  STOKER_MEMBERS(activity, table)
};
struct ProbeAnswer {
  Value answer;
  STOKER_MEMBERS(answer)
};

template <class T>
concept FromRank = OneOf<T, ProgressRecord, LoggedScalars, SyncJournal, PartWritten, AwaitParts,
                         CheckpointSaved, SnapshotTaken, ListeningAt, RebuildRanks>;
template <class T>
concept FromTracker = OneOf<T, TrackerUrl, TrackerRequestsStop, Undelivered>;
template <class T>
concept FromProbe = OneOf<T, ProbeActivity, ProbeAnswer>;

using ChildMessage =
    std::variant<JournalRecord, ProgressRecord, LoggedScalars, SyncJournal, PartWritten, AwaitParts,
                 CheckpointSaved, SnapshotTaken, ListeningAt, RebuildRanks, Finished, Failure,
                 TrackerUrl, TrackerRequestsStop, Undelivered, ProbeActivity, ProbeAnswer>;

// The next three messages are replies, so the rank that asked knows which type to expect.
struct JournalSynced {
  std::uint64_t seq;
};
struct PartsDone {
  std::string error;  // "" if all parts are on disk
  Value files{};      // the manifest's entries for all those parts

  STOKER_MEMBERS(error, files)
};

struct PeerAddresses {
  unsigned rank;
  std::vector<std::string> addresses{};
  std::vector<std::string> proofs{};
  STOKER_MEMBERS(rank, addresses, proofs)
};

// A visitor calls this for the messages that its kind of child never sends.
[[noreturn]] void throw_garbled();

}  // namespace stoker::ipc
