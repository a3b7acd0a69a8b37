// TCP sockets, none of which blocks. Addresses are numeric.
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

// Those of one interface; for "", all that another machine might reach, the host name's first.
std::vector<std::string> own_addresses(const std::string& interface);
// "" if none has it.
std::string interface_with(const std::string& address);

// On a port of the kernel's choice.
Fd listen_at(const std::string& address);
// Empty if nobody is there.
Fd accept_from(const Fd& listener);
// Throws if it is refused, or takes longer.
Fd connect_to(const Endpoint& endpoint, double timeout_seconds);
Endpoint near_end_of(const Fd& socket);

std::string host_name();

}  // namespace stoker::os
