#include "launch/run/gather_nodes.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <map>

#include "foundation/base/checksum.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "foundation/base/version.hpp"
#include "foundation/os/network.hpp"
#include "host/plugin/fingerprint.hpp"
#include "launch/preflight/probe_session.hpp"
#include "supervisor/cluster/discovery.hpp"

namespace stoker::launch {
namespace {

// Paths may differ from node to node, as long as the data doesn't.
Value identity_of(const Prepared& prepared) {
  Value identity = Value::table({{"Stoker's version", version()}});
  const Value shown = prepared.config.shown_values();
  for (const auto& [key, value] : shown.entries()) {
    if (prepared.config.find(key)->option.type != config::OptionType::path &&
        key != "data.workers" && key != "runtime.threads") {
      identity.set(key, value);
    }
  }
  for (const auto& [set, facts] : prepared.job.identity.data.entries()) {
    // A fingerprint's further parts may differ between copies of the same data.
    Value shared = facts;
    shared.set("fingerprint", plugin::without_parts(facts["fingerprint"].text()));
    identity.set("the data of data." + set, shared);
  }
  for (const auto& [table, result] : prepared.job.prepared.entries()) {
    identity.set("the checksum of what was prepared for " + table, checksum(result.text()));
  }
  identity.set("the model's version", prepared.job.identity.conditions["model_version"]);
  return identity;
}

Value greeting_of(const Prepared& prepared) {
  Value gpus = Value::list();
  for (const Value& card : prepared.survey["cards"].items()) {
    if (prepared.settings.runtime.device == "cuda" &&
        gpus.items().size() < plan_processes(prepared).own_ranks().count) {
      gpus.push(card["uuid"]);
    }
  }
  return Value::table({{"host", os::host_name()},
                       {"identity", identity_of(prepared)},
                       {"packages", prepared.libraries["python"]},
                       {"gpus", gpus},
                       {"workers", prepared.settings.workers},
                       {"threads", prepared.settings.runtime.threads}});
}

void require_alike(const Value& own, const Value& theirs, std::size_t node) {
  std::vector<std::string> differences;
  Value keys = own["identity"];
  for (const auto& entry : theirs["identity"].entries()) {
    keys.set(entry.key, entry.value);
  }
  for (const auto& entry : keys.entries()) {
    const Value& here = own["identity"][entry.key];
    if (const Value& there = theirs["identity"][entry.key]; to_json(here) != to_json(there)) {
      differences.push_back(
          fmt::format("{} is {} there, and {} here", entry.key, to_json(there), to_json(here)));
    }
  }
  // A node may have imported a package only because it was the one to prepare the data.
  for (const auto& [package, name] :
       {std::pair("python", "Python"), {"torch", "PyTorch"}, {"numpy", "NumPy"}}) {
    const Value& here = own["packages"][package];
    const Value& there = theirs["packages"][package];
    if (!here.is_null() && !there.is_null() && here != there) {
      differences.push_back(
          fmt::format("{}'s version is {} there, and {} here", name, there.text(), here.text()));
    }
  }
  if (!differences.empty()) {
    throw bad_input(fmt::format(
        "node {} ({}) would not run the same as node 0:\n  {}\nGive all nodes the same Stoker, "
        "Python environment, command and data, and spell out any \"auto\" that they settle "
        "differently.",
        node, theirs["host"].text(), join(differences, "\n  ")));
  }
}

void require_agreement(const Value& own, const std::vector<cluster::Peer>& peers) {
  std::map<std::string, std::size_t> users;
  for (std::size_t node = 0; node <= peers.size(); ++node) {
    const Value& greeting = node == 0 ? own : peers[node - 1].greeting;
    require_alike(own, greeting, node);
    for (const Value& gpu : greeting["gpus"].items()) {
      if (const std::size_t user = users.try_emplace(gpu.text(), node).first->second;
          user != node) {
        throw bad_input(fmt::format(
            "nodes {} and {} would use the same GPU of {}; start one `stoker` on each machine "
            "(srun --ntasks-per-node=1, mpirun --map-by ppr:1:node), and it starts a rank for each "
            "GPU",
            user, node, greeting["host"].text()));
      }
    }
  }
}

}  // namespace

void gather_nodes(Prepared& prepared, const cluster::Launcher& launcher, const os::Path& folder,
                  supervisor::Context& context) {
  supervisor::Placement& placement = prepared.placement;
  const config::RuntimeSettings& runtime = prepared.settings.runtime;
  placement.node = launcher.node;
  placement.nodes = launcher.nodes;
  placement.interface =
      prepared.config.value("runtime.network").text_or(launcher.is_on_one_host ? "lo" : "");

  constexpr double slowest_try_seconds = 15;
  context.heartbeat.begin("meeting the other nodes",
                          {runtime.setup_seconds + slowest_try_seconds, slowest_try_seconds});
  EarlySignals signals(context);
  signals.set_runtime(runtime);
  const cluster::Discovery discovery{
      launcher,
      folder,
      placement.interface,
      runtime.setup_seconds,
      [&] { signals.check_signals(); },
      [&](const std::string& text) { context.console.show(ipc::log_record("info", text)); }};
  const Value own = greeting_of(prepared);

  if (launcher.node > 0) {
    const Value& first = placement.peers.emplace_back(cluster::join(discovery, own)).greeting;
    set_process_counts(prepared, first["workers"].count(), first["threads"].count());
  } else {
    const bool is_new = !os::exists(folder);
    os::make_folders(folder);
    try {
      placement.peers = cluster::host(discovery, own);
      require_agreement(own, placement.peers);
    } catch (...) {
      if (is_new) {
        ::rmdir(folder.c_str());
      }
      throw;
    }
  }
  placement.address = os::near_end_of(placement.peers.front().channel->fd()).address;
}

}  // namespace stoker::launch
