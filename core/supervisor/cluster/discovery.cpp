#include "supervisor/cluster/discovery.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <deque>

#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "foundation/base/units.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/os/network.hpp"
#include "foundation/os/random.hpp"
#include "storage/journal/run_folder.hpp"

namespace stoker::cluster {
namespace {

constexpr std::size_t token_bytes = 32;
constexpr double moment_seconds = 0.02;
constexpr double answer_seconds = 3;

// Reports now and then what the node is waiting for, and throws at the deadline.
class WaitTimer {
 public:
  explicit WaitTimer(const Discovery& discovery) : discovery_(&discovery) {}

  double check(const std::string& awaited, const std::string& detail) {
    discovery_->check_signals();
    const double waited = clock_.tick();
    if (waited > discovery_->timeout_seconds) {
      throw bad_input(fmt::format(
          "node {} has waited for {} for {} (runtime.setup_timeout){}. Each node must run the same "
          "command, and see the same {}",
          discovery_->launcher.node, awaited, exact_duration(discovery_->timeout_seconds), detail,
          discovery_->folder.string()));
    }
    if (waited > next_notice_) {
      next_notice_ *= 3;
      discovery_->inform(fmt::format("node {} is still waiting for {}, after {}{}",
                                     discovery_->launcher.node, awaited, rough_duration(waited),
                                     detail));
    }
    return waited;
  }

 private:
  const Discovery* discovery_;
  os::RunningClock clock_{answer_seconds};
  double next_notice_ = 10;
};

// Returns false once it is clear that no whole token will come.
bool read_token(const os::Fd& socket, std::string& token) {
  std::array<char, token_bytes> piece{};
  const ssize_t count = ::recv(socket.get(), piece.data(), token_bytes - token.size(), 0);
  token.append(piece.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  return count > 0 || (count < 0 && errno == EAGAIN);
}

// Compares in constant time, so that the timing doesn't reveal where the tokens differ.
bool is_token(const std::string& given, const std::string& real) {
  unsigned differences = given.size() == real.size() ? 0 : 1;
  for (std::size_t at = 0; at < std::min(given.size(), real.size()); ++at) {
    differences |= static_cast<unsigned char>(given[at] ^ real[at]);
  }
  return differences == 0;
}

Peer peer_at(os::Fd socket) {
  Peer peer{std::make_shared<ipc::Channel>(std::move(socket)), Value()};
  peer.channel->never_block();
  return peer;
}

void greet(const Peer& peer, const Value& greeting) { peer.channel->send<Value>(greeting); }

// Nothing follows a greeting until all nodes have joined, so more reads only detect a disconnect.
bool has_greeted(Peer& peer) {
  if (peer.channel) {
    peer.channel->flush();
    peer.greeting = peer.channel->poll<Value>().value_or(peer.greeting);
    peer = peer.channel->closed() ? Peer() : peer;
  }
  return !peer.greeting.is_null();
}

class NodeListener {
 public:
  explicit NodeListener(const Discovery& discovery)
      : discovery_(&discovery),
        path_(journal::RunFolder(discovery.folder).invitation()),

        peers_(discovery.launcher.nodes - 1) {
    invitation_ =
        Value::table({{"launch", discovery.launcher.id}, {"nodes", discovery.launcher.nodes}});
    listen();
    for (std::size_t peer = 0; peer < peers_.size(); ++peer) {
      invitation_.slot("knocks").push(os::random_token());
      invitation_.slot("answers").push(os::random_token());
    }
  }
  NodeListener(const NodeListener&) = delete;
  NodeListener& operator=(const NodeListener&) = delete;
  ~NodeListener() {
    ::unlink(path_.c_str());
    for (const Peer& peer : peers_) {
      if (peer.channel) {
        greet(peer, Value::table({{"is_off", true}}));
      }
    }
  }

  std::vector<Peer> run() {
    WaitTimer timer(*discovery_);
    double next_writing = 0;
    for (std::string missing; !(missing = missing_text()).empty();) {
      // The invitation is rewritten every second, since another launch may have replaced it.
      if (const double now = timer.check(missing, ""); now >= next_writing) {
        os::replace_file(path_, to_json(invitation_), os::Readers::owner);
        next_writing = now + 1;
      }
      os::sleep_seconds(moment_seconds / 10);
      let_in();
      std::erase_if(visitors_, [this](Visitor& visitor) { return is_dealt_with(visitor); });
    }
    return std::exchange(peers_, {});
  }

 private:
  struct Visitor {
    os::Fd socket;
    std::string knock;
  };

  void listen() {
    std::string problem = "it has no address that another machine could reach";
    for (const std::string& address : os::own_addresses(discovery_->interface)) {
      try {
        const os::Fd& listener = listeners_.emplace_back(os::listen_at(address));
        invitation_.slot("endpoints")
            .push(Value::table({{"address", address}, {"port", os::near_end_of(listener).port}}));
      } catch (const Failure& failure) {
        problem = failure.what();
      }
    }
    if (listeners_.empty()) {
      throw bad_input(fmt::format(
          "node 0 cannot listen{}: {}; set runtime.network to an interface that `ip address` lists",
          discovery_->interface.empty() ? "" : " on " + discovery_->interface, problem));
    }
  }

  std::string missing_text() {
    constexpr std::size_t most_named = 8;
    std::vector<std::string> missing;
    for (std::size_t at = 0; at < peers_.size(); ++at) {
      if (!has_greeted(peers_[at]) && missing.size() < most_named) {
        missing.push_back(std::to_string(at + 1));
      }
    }
    return missing.empty()
               ? ""
               : (missing.size() == 1 ? "node " : "nodes ") + stoker::join(missing, ", ");
  }

  // The oldest connections that have sent no token are dropped to make room for new ones.
  void let_in() {
    constexpr std::size_t most_visitors = 64;
    for (const os::Fd& listener : listeners_) {
      if (os::Fd socket = os::accept_from(listener)) {
        visitors_.push_back({std::move(socket), ""});
      }
      if (visitors_.size() > most_visitors) {
        visitors_.pop_front();
      }
    }
  }

  bool is_dealt_with(Visitor& visitor) {
    if (const bool is_open = read_token(visitor.socket, visitor.knock);
        visitor.knock.size() < token_bytes) {
      return !is_open;
    }
    for (std::size_t at = 0; at < peers_.size(); ++at) {
      if (is_token(visitor.knock, invitation_["knocks"].items()[at].text()) &&
          !peers_[at].channel) {
        os::write_fully(visitor.socket.get(), invitation_["answers"].items()[at].text());
        peers_[at] = peer_at(std::move(visitor.socket));
      }
    }
    return true;
  }

  const Discovery* discovery_;
  os::Path path_;

  Value invitation_;
  std::vector<os::Fd> listeners_;
  std::deque<Visitor> visitors_;
  std::vector<Peer> peers_;
};

os::Fd try_connect(const Value& endpoint, const Value& invitation, unsigned node) {
  const std::string& address = endpoint["address"].text();
  os::Fd socket = os::connect_to({address, static_cast<std::uint16_t>(endpoint["port"].count())},
                                 answer_seconds);
  os::write_fully(socket.get(), invitation["knocks"].items().at(node - 1).text());
  std::string answer;
  pollfd wanted{socket.get(), POLLIN, 0};
  while (answer.size() < token_bytes &&
         ::poll(&wanted, 1, static_cast<int>(answer_seconds * 1000)) > 0 &&
         read_token(socket, answer)) {
  }
  if (!is_token(answer, invitation["answers"].items().at(node - 1).text())) {
    throw failed(
        fmt::format("what listens at {} is not node 0, or has a node {} already", address, node));
  }
  return socket;
}

Value read_invitation(const Discovery& discovery) {
  const os::Path path = journal::RunFolder(discovery.folder).invitation();
  // Listing the folder makes NFS forget that the file was missing.
  os::names_in(discovery.folder);
  const Value read = parse_json(os::try_read_file(path).value_or("")).value_or(Value());
  const bool is_ours = read["launch"] == Value(discovery.launcher.id) &&
                       read["nodes"] == Value(discovery.launcher.nodes);
  return is_ours ? read : Value();
}

}  // namespace

std::vector<Peer> host(const Discovery& discovery, const Value& greeting) {
  std::vector<Peer> peers = NodeListener(discovery).run();
  for (const Peer& peer : peers) {
    greet(peer, greeting);
  }
  return peers;
}

Peer join(const Discovery& discovery, const Value& greeting) {
  WaitTimer timer(discovery);
  Peer leader;
  std::string problem = ": it has left no invitation";
  for (std::size_t tries = 0; !has_greeted(leader); os::sleep_seconds(moment_seconds)) {
    timer.check(leader.channel ? "the nodes that node 0 awaits" : "node 0",
                leader.channel ? "" : problem);
    if (leader.channel) {
      continue;
    }
    const Value invitation = read_invitation(discovery);
    try {
      if (const std::vector<Value>& endpoints = invitation["endpoints"].items();
          !endpoints.empty()) {
        leader = peer_at(try_connect(endpoints[tries++ % endpoints.size()], invitation,
                                     discovery.launcher.node));
        greet(leader, greeting);
      }
    } catch (const Failure& failure) {
      problem = std::string(": ") + failure.what();
    }
  }
  if (leader.greeting.has("is_off")) {
    throw bad_input("node 0 has not begun the run; see its own message");
  }
  return leader;
}

}  // namespace stoker::cluster
