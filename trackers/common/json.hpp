#pragma once

#include <nlohmann/json.hpp>
#include <stoker/plugin.hpp>
#include <string>

namespace trackers {

using Json = nlohmann::json;

// Replaces invalid UTF-8, since text may have been cut in the middle of a character.
inline std::string dumped(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// These return an empty value if the key is absent or null.
inline std::string text_in(const Json& object, const std::string& key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}
inline Json object_in(const Json& object, const std::string& key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_object() ? *found : Json::object();
}

// Returns an empty object if the body is not a JSON object.
inline Json object_in(const stoker::http::Response& response) {
  Json parsed = Json::parse(response.body, nullptr, false);
  return parsed.is_object() ? parsed : Json::object();
}

// Throws unless the body is JSON, so that a sign-in page doesn't count as a delivery.
inline void expect_json(const stoker::http::Response& response, const std::string& product) {
  if (!Json::accept(response.body)) {
    throw stoker::BadInput(response.server + " does not answer as " + product +
                           "'s API does; check the address");
  }
}

}  // namespace trackers
