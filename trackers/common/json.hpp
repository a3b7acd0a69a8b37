#pragma once

#include <nlohmann/json.hpp>
#include <stoker/plugin.hpp>
#include <string>

namespace trackers {

using Json = nlohmann::json;

// Text that has been cut in the middle of a character is no reason to fail.
inline std::string dumped(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// An empty object unless the body is one.
inline Json object_in(const stoker::http::Response& response) {
  Json parsed = Json::parse(response.body, nullptr, false);
  return parsed.is_object() ? parsed : Json::object();
}

// A sign-in page, say, which must not pass for a delivery.
inline void expect_json(const stoker::http::Response& response, const std::string& product) {
  if (!Json::accept(response.body)) {
    throw stoker::BadInput(response.server + " does not answer as " + product +
                           "'s API does; check the address");
  }
}

}  // namespace trackers
