// The HTTP client is a separate module, so that only processes that make requests load libcurl.
#pragma once

#include <stoker/plugin.h>

#include <filesystem>

namespace stoker::http {

struct Settings {
  const char* proxy;  // `proxy` and `ca_bundle` may be ""
  const char* ca_bundle;
  double timeout_seconds;
};

// A server may copy an upload to slower storage before it answers.
inline double upload_timeout(double timeout_seconds, const char* file) {
  constexpr double slowest_bytes_per_second = 1e6;
  std::error_code error;
  const auto bytes = static_cast<double>(std::filesystem::file_size(file, error));
  return 10 * timeout_seconds + (error ? 0 : bytes / slowest_bytes_per_second);
}

using Send = stoker_status(const Settings& settings, const stoker_host* host,
                           const stoker_http_request& request,
                           const stoker_http_response** response, stoker_error* error);

inline constexpr const char* send_symbol = "stoker_http_send";

}  // namespace stoker::http
