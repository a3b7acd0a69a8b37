// The host's HTTP client. abi/http.h has the contracts.
#pragma once

#include <cctype>
#include <stoker/cpp/host.hpp>
#include <string>
#include <vector>

namespace stoker::http {

struct Request {
  std::string method;
  std::string url;
  std::vector<std::string> headers{};
  std::string body{};
  std::string upload{};
  std::string form_field{};
  std::string user{};
  std::string password{};
  std::string ca_bundle{};
  std::string client_certificate{};
  bool skips_verification = false;
  bool is_unrepeatable = false;
};

struct Response {
  int status = 0;
  std::string body;
  std::string server;
  std::string redirect;

  bool ok() const { return status >= 200 && status < 300; }

  // Throws what the status usually means. `what` names the call, and `why` is the server's reason.
  [[noreturn]] void fail(const std::string& what, const std::string& why = "") const {
    constexpr std::size_t longest = 300;
    const std::string text = server + " answered " + what + " with " + std::to_string(status) +
                             (why.empty() ? "" : " (" + why.substr(0, longest) + ")");
    if (status == 408 || status == 425 || status == 429 || status >= 500) {
      throw Retry(text);
    }
    if (status < 400) {
      throw BadInput(text + ", a redirect to " + redirect + "; give the server's final address");
    }
    if (status == 401 || status == 403 || status == 407) {
      throw BadInput(text + "; check the credentials");
    }
    if (status == 404 || status == 405 || status == 410) {
      throw BadInput(text + "; check the address");
    }
    throw Refused(text);
  }
};

inline Response send(const Host& host, const Request& request) {
  const auto* client =
      static_cast<const stoker_http*>(host.raw()->extension(host.raw(), STOKER_HTTP_EXTENSION));
  if (client == nullptr) {
    throw BadInput("this host has no HTTP client");
  }
  const std::vector<const char*> headers = detail::null_terminated(request.headers);
  const stoker_http_request raw{sizeof(stoker_http_request),
                                request.method.c_str(),
                                request.url.c_str(),
                                headers.data(),
                                request.body.data(),
                                request.body.size(),
                                request.upload.c_str(),
                                request.form_field.c_str(),
                                request.user.c_str(),
                                request.password.c_str(),
                                request.ca_bundle.c_str(),
                                request.client_certificate.c_str(),
                                request.skips_verification ? 1 : 0,
                                request.is_unrepeatable ? 1 : 0};
  const stoker_http_response* answer = nullptr;
  detail::throwing(client->send, host.raw(), &raw, &answer);
  return {answer->status, {answer->body, answer->body_bytes}, answer->server, answer->redirect};
}

// Escapes text for a URL's path or query. Slashes stay, so that a whole path can be passed.
inline std::string escaped(std::string_view text) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  std::string result;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if ((byte < 128 && std::isalnum(byte) != 0) ||
        std::string_view("-._~/").find(letter) != std::string_view::npos) {
      result += letter;
    } else {
      result += {'%', digits[byte / 16], digits[byte % 16]};
    }
  }
  return result;
}

}  // namespace stoker::http
