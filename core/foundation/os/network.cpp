#include "foundation/os/network.hpp"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <memory>

namespace stoker::os {
namespace {

using Lookup = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

Lookup look_up(const std::string& host, std::uint16_t port, int flags) {
  addrinfo hints{};
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int code = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  return {code == 0 ? found : nullptr, ::freeaddrinfo};
}

Endpoint endpoint_of(const sockaddr* address) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  ::getnameinfo(address, address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6),
                host.data(), host.size(), port.data(), port.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), static_cast<std::uint16_t>(std::strtoul(port.data(), nullptr, 10))};
}

bool is_usable(const ifaddrs& entry, const std::string& interface) {
  const int family = entry.ifa_addr != nullptr ? entry.ifa_addr->sa_family : AF_UNSPEC;
  // A link-local address, with its "%eth0", means nothing on another machine.
  return (family == AF_INET || family == AF_INET6) && (entry.ifa_flags & IFF_UP) != 0 &&
         (interface.empty() ? (entry.ifa_flags & IFF_LOOPBACK) == 0
                            : interface == entry.ifa_name) &&
         endpoint_of(entry.ifa_addr).address.find('%') == std::string::npos;
}

Fd without_delay(Fd socket) {
  const int yes = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
  return socket;
}

Fd socket_for(const Lookup& target) {
  errno = EINVAL;
  return target ? Fd(::socket(target->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0))
                : Fd();
}

}  // namespace

std::string interface_with(const std::string& address) {
  const std::unique_ptr<struct if_nameindex, void (*)(struct if_nameindex*)> all(
      ::if_nameindex(), ::if_freenameindex);
  for (const auto* entry = all.get(); entry != nullptr && entry->if_name != nullptr; ++entry) {
    if (std::ranges::count(own_addresses(entry->if_name), address) > 0) {
      return entry->if_name;
    }
  }
  return "";
}

std::vector<std::string> own_addresses(const std::string& interface) {
  ifaddrs* entries = nullptr;
  if (::getifaddrs(&entries) != 0) {
    throw system_failure("list the network's interfaces", errno);
  }
  std::vector<std::string> addresses;
  for (const ifaddrs* entry = entries; entry != nullptr; entry = entry->ifa_next) {
    if (is_usable(*entry, interface)) {
      addresses.push_back(endpoint_of(entry->ifa_addr).address);
    }
  }
  ::freeifaddrs(entries);
  if (const Lookup named =
          interface.empty() ? look_up(host_name(), 0, 0) : Lookup(nullptr, nullptr)) {
    std::stable_partition(addresses.begin(), addresses.end(), [&](const std::string& each) {
      return each == endpoint_of(named->ai_addr).address;
    });
  }
  return addresses;
}

Fd listen_at(const std::string& address) {
  const Lookup target = look_up(address, 0, AI_NUMERICHOST);
  Fd socket = socket_for(target);
  if (!socket || ::bind(socket.get(), target->ai_addr, target->ai_addrlen) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    throw system_failure("listen at " + address, errno);
  }
  return socket;
}

Fd accept_from(const Fd& listener) {
  return without_delay(
      Fd(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)));
}

Fd connect_to(const Endpoint& endpoint, double timeout_seconds) {
  const Lookup target = look_up(endpoint.address, endpoint.port, AI_NUMERICHOST);
  Fd socket = socket_for(target);
  int code =
      socket && ::connect(socket.get(), target->ai_addr, target->ai_addrlen) == 0 ? 0 : errno;
  if (code == EINPROGRESS) {
    pollfd wanted{socket.get(), POLLOUT, 0};
    socklen_t size = sizeof(code);
    code = ETIMEDOUT;
    if (::poll(&wanted, 1, static_cast<int>(timeout_seconds * 1000)) > 0) {
      ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &code, &size);
    }
  }
  if (code != 0) {
    throw system_failure(fmt::format("reach port {} of {}", endpoint.port, endpoint.address), code);
  }
  return without_delay(std::move(socket));
}

Endpoint near_end_of(const Fd& socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof(address);
  if (::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    throw system_failure("find a socket's address", errno);
  }
  return endpoint_of(reinterpret_cast<sockaddr*>(&address));
}

std::string host_name() {
  utsname system{};
  ::uname(&system);
  return system.nodename;
}

}  // namespace stoker::os
