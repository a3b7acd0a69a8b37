// The HTTP client is a separate module, so that only processes that make requests load libcurl.
#pragma once

#include <stoker/plugin.h>

namespace stoker::http {

struct Settings {
  const char* proxy;  // `proxy` and `ca_bundle` may be ""
  const char* ca_bundle;
  double timeout_seconds;
};

using Send = stoker_status(const Settings& settings, const stoker_host* host,
                           const stoker_http_request& request,
                           const stoker_http_response** response, stoker_error* error);

inline constexpr const char* send_symbol = "stoker_http_send";

}  // namespace stoker::http
