// All of these TCP sockets are non-blocking, and all addresses are numeric.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "foundation/os/fd.hpp"

namespace stoker::os {

inline constexpr const char* loopback_address = "127.0.0.1";

struct Endpoint {
  std::string address;
  std::uint16_t port = 0;
};

// Returns an interface's addresses. "" gives all non-loopback addresses, the host name's first.
std::vector<std::string> own_addresses(const std::string& interface);
// Returns the interface that has this address, or "" if there is none.
std::string interface_with(const std::string& address);

// Listens on a port that the kernel chooses.
Fd listen_at(const std::string& address);
// Returns an empty Fd if no connection is waiting.
Fd accept_from(const Fd& listener);
// Throws if the connection is refused or times out.
Fd connect_to(const Endpoint& endpoint, double timeout_seconds);
Endpoint near_end_of(const Fd& socket);

std::string host_name();

}  // namespace stoker::os
