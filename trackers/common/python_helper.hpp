// Calls into the user's own Python packages, for what the native clients can't do.
#pragma once

#include <stoker/internal/tracking.h>

#include "common/json.hpp"

namespace trackers {

// Calls a function of a module in stoker._trackers, and returns its result. `upload` names a file
// that the call sends, so that it gets more time.
inline Json call_python(const stoker::Host& host, const char* module, const std::string& function,
                        const Json& arguments, const std::string& upload = "") {
  const auto* helper = static_cast<const stoker_python_helper*>(
      host.raw()->extension(host.raw(), STOKER_PYTHON_HELPER_EXTENSION));
  const char* answer = nullptr;
  stoker::detail::throwing(helper->call, host.raw(),
                           dumped(Json::array({module, function, arguments})).c_str(),
                           upload.c_str(), &answer);
  Json reply = Json::parse(answer);
  if (reply.contains("bad_input")) {
    throw stoker::BadInput(reply.at("bad_input").get<std::string>());
  }
  if (reply.contains("retry")) {
    throw stoker::Retry(reply.at("retry").get<std::string>());
  }
  return reply.at("result");
}

}  // namespace trackers
