#include "supervisor/group.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "os/network.hpp"
#include "os/signals.hpp"

namespace stoker::supervisor {
namespace {

std::vector<os::Fd> make_ring_memory(std::uint64_t slots) {
  std::vector<os::Fd> pieces(slots + 1);
  std::ranges::generate(pieces, [] { return os::make_shared_memory("stoker-ring"); });
  return pieces;
}

std::vector<std::string> plugins_of(const Member& member, const Assignment& assignment) {
  const config::Settings& settings = assignment.settings;
  std::vector<std::string> names;
  for (std::uint32_t number = 1; settings.use(number) != nullptr; ++number) {
    const config::PluginUse* use = settings.use(number);
    const bool is_dataset = use->kind == "dataset";
    const bool is_listed =
        is_dataset && !assignment.job.sets.items()[number - 1]["listed_batches"].items().empty();
    if (is_dataset || use->kind == "transform"
            ? member.is_loader() || settings.workers == 0 || is_listed
            : !member.is_loader()) {
      names.push_back(use->plugin);
    }
  }
  return names;
}

}  // namespace

Group::Ring::Ring(std::uint64_t slots)
    : memory(make_ring_memory(slots)), handover(memory.front(), slots) {}

Group::Group(const Assignment& assignment, Setting setting, double now)
    : Crew(assignment.own_ranks().count * (1 + assignment.settings.workers)),
      assignment_(&assignment),
      setting_(std::move(setting)),
      own_(assignment.own_ranks()) {
  for (const int signal : os::request_signals()) {
    if (assignment.settings.runtime.action_of(signal) == config::SignalAction::stop) {
      board().stopping_signals |= 1U << static_cast<unsigned>(signal);
    }
  }
  for (std::uint64_t rank = own_.first; own_.holds(rank); ++rank) {
    rings_.emplace_back(assignment.ring_slots);
    enrol("rank", rank, rank);
  }
  const std::uint64_t workers = assignment.settings.workers;
  for (std::uint64_t number = own_.first * workers; number < (own_.first + own_.count) * workers;
       ++number) {
    enrol("loader", number, number / workers);
  }
  for (Member& member : members()) {
    launch(member, setting_.restarted, now);
  }
}

void Group::enrol(const std::string& role, std::uint64_t number, std::uint64_t rank) {
  const bool names_rank = role == "loader" && assignment_->settings.runtime.ranks > 1;
  members().push_back({role, static_cast<unsigned>(number), members().size(),
                       static_cast<unsigned>(rank),
                       names_rank ? fmt::format(" of rank {}", rank) : "",
                       assignment_->placement.nodes > 1 ? " on " + os::host_name() : ""});
}

Member* Group::rank(std::uint64_t number) {
  return own_.holds(number) ? &ranks()[number - own_.first] : nullptr;
}

void Group::launch(Member& member, bool restarted, double now) {
  link::Job job = assignment_->job;
  job.place = {.attempt = setting_.attempt,
               .restarted = restarted,
               .recovery = setting_.recovery,
               .rank = member.rank,
               .local_rank = static_cast<unsigned>(member.rank - own_.first),
               .local_ranks = static_cast<unsigned>(own_.count),
               .address = assignment_->placement.address};
  const bool is_first = !member.is_loader() && member.rank == 0;
  link::ChildLaunch child{
      .threads = member.is_loader() ? 1 : assignment_->settings.runtime.threads,
      .cache = assignment_->cache.get(),
      .verdicts = setting_.verdicts_fd,
      // Only rank 0 writes to the run's folder, so only it must keep the next run out.
      .lock = is_first ? setting_.lock_fd : -1,
      .python = link::python_for(job, plugins_of(member, *assignment_))};
  if (const std::string& interface = assignment_->placement.interface;
      !interface.empty() && std::getenv("NCCL_SOCKET_IFNAME") == nullptr) {
    child.environment.emplace_back("NCCL_SOCKET_IFNAME", "=" + interface);
  }
  // Sums through NVLink SHARP differ from call to call. A native model is exact by default, unless
  // the user's environment asks for SHARP, and PyTorch is exact only with runtime.deterministic.
  const link::Job& given = assignment_->job;
  const bool has_native_model = !given.in_python.has(given.config["model"]["plugin"].text_or(""));
  if (assignment_->settings.runtime.deterministic ||
      (has_native_model && std::getenv("NCCL_NVLS_ENABLE") == nullptr)) {
    child.environment.emplace_back("NCCL_NVLS_ENABLE", "0");
  }
  for (const os::Fd& piece : ring_of(member).memory) {
    child.ring.push_back(piece.get());
  }
  if (assignment_->debug && is_first) {
    child.wrapper = assignment_->debugger;
    child.terminal_group = ::getpgid(setting_.keeper);
  }
  start(member, child, std::move(job), now);
}

bool Group::replace_loader(std::uint64_t number, double now) {
  const std::uint64_t workers = assignment_->settings.workers;
  if (!own_.holds(number / workers)) {
    return false;
  }
  Member& member = members().at(own_.count + number - own_.first * workers);
  invariant(!member.alive, "only a dead loader is replaced");
  ring_of(member).handover.take_back_from(member.number);
  launch(member, true, now);
  return true;
}

std::string Group::whereabouts(const link::Post& post) const {
  const link::Phase phase = post.phase();
  std::string text;
  const config::PluginUse* use = assignment_->settings.use(post.plugin());
  const link::SampleId sample = post.sample();
  if (phase == link::Phase::reading && use != nullptr && sample.set < assignment_->sources.size()) {
    const std::string& files = assignment_->sources[sample.set];
    text += sample.index == link::no_sample ? " a batch" : fmt::format(" sample {}", sample.index);
    if (const std::string name = post.sample_name(); !name.empty()) {
      text += fmt::format(" ({})", name);
    } else if (!files.empty()) {
      text += " of " + files;
    }
  } else if (phase == link::Phase::training || phase == link::Phase::evaluating) {
    text += fmt::format(" after step {}", board().step.load());
  }
  return use != nullptr ? fmt::format("{} in {} (plugin {})", text, use->table, use->plugin) : text;
}

}  // namespace stoker::supervisor
