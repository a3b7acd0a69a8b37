#include "session.hpp"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>
#include <memory>
#include <vector>

#include "common/python_helper.hpp"
#include "common/text.hpp"

namespace clearml {
namespace {

constexpr const char* api_version = "/v2.23/";

}  // namespace

bool Session::Answer::is(int status, int subcode) const {
  return response.status == status &&
         body.value("meta", Json::object()).value("result_subcode", 0) == subcode;
}

Json Session::Answer::data() const {
  if (response.ok()) {
    trackers::expect_json(response, "ClearML");
    return body.value("data", Json::object());
  }
  if (response.status == 401) {
    throw stoker::BadInput(
        response.server +
        " does not accept the credentials; make new ones in its settings page, and put them in "
        "CLEARML_API_ACCESS_KEY and CLEARML_API_SECRET_KEY, or in clearml.conf");
  }
  const std::string why = body.value("meta", Json::object()).value("result_msg", "");
  if (is(400, 121)) {
    throw stoker::Retry("the task's status was being changed");
  }
  response.fail(call, why);
}

Session::Answer Session::send(stoker::http::Request request, const std::string& name) const {
  request.is_unrepeatable = name.ends_with(".create");
  request.ca_bundle = account_.ca_bundle;
  request.skips_verification = account_.skips_verification;
  stoker::http::Response response = stoker::http::send(host_, request);
  Json body = trackers::object_in(response);
  return {std::move(response), name, std::move(body)};
}

void Session::log_in() {
  if (!account_.token.empty()) {
    token_ = account_.token;
    return;
  }
  if (account_.access_key.empty() || account_.secret_key.empty()) {
    throw stoker::BadInput(
        "there are no credentials; set CLEARML_API_ACCESS_KEY and CLEARML_API_SECRET_KEY, or run "
        "clearml-init");
  }
  token_ = send({.method = "POST",
                 .url = account_.api_server + api_version + "auth.login",
                 .headers = {"Content-Type: application/json"},
                 .body = "{}",
                 .user = account_.access_key,
                 .password = account_.secret_key},
                "auth.login")
               .data()
               .at("token");
}

Session::Answer Session::send_with_token(const stoker::http::Request& request,
                                         const std::string& name) {
  const auto attempt = [&] {
    stoker::http::Request signed_request = request;
    signed_request.headers.push_back("Authorization: Bearer " + token_);
    return send(std::move(signed_request), name);
  };
  if (!token_.empty()) {
    if (Answer answer = attempt(); answer.response.status != 401) {
      return answer;
    }
  }
  log_in();
  return attempt();
}

Session::Answer Session::call(const std::string& name, const Json& request) {
  return send_with_token({"POST",
                          account_.api_server + api_version + name,
                          {"Content-Type: application/json"},
                          trackers::dumped(request)},
                         name);
}

Session::Answer Session::add_events(std::string lines) {
  const std::string name = "events.add_batch";
  return send_with_token({"POST",
                          account_.api_server + api_version + name,
                          {"Content-Type: application/json-lines"},
                          std::move(lines)},
                         name);
}

bool Session::has_file_server() const {
  if (account_.files_server.empty()) {
    throw stoker::BadInput("it can't be derived from api_server; set it, or CLEARML_FILES_HOST",
                           "files_server");
  }
  if (account_.files_server.starts_with("http")) {
    return true;
  }
  trackers::call_python(
      host_, "packages", "require",
      {{"module", "clearml"}, {"purpose", "a files_server that is not an http:// address"}});
  return false;
}

void Session::post_file(const stoker::http::Request& request) {
  const Answer answer = send_with_token(request, "an upload");
  answer.data();
  if (Json::parse(answer.response.body).empty()) {
    throw stoker::BadInput(
        answer.response.server + " has dropped an upload; check that it is ClearML's file server",
        "files_server");
  }
}

std::string Session::upload(const std::string& file, const std::string& path) {
  if (has_file_server()) {
    post_file(
        {.method = "POST", .url = account_.files_server + "/", .upload = file, .form_field = path});
  } else {
    trackers::call_python(host_, "clearml_storage", "upload",
                          {{"file", file}, {"url", account_.files_server + "/" + path}}, file);
  }
  return trackers::without_credentials(account_.files_server) + "/" + stoker::http::escaped(path);
}

void Session::try_upload() {
  const std::string url = account_.files_server + "/stoker-check.txt";
  if (!has_file_server()) {
    trackers::call_python(host_, "clearml_storage", "try_upload", {{"url", url}});
    return;
  }
  post_file({"POST",
             account_.files_server + "/",
             {"Content-Type: multipart/form-data; boundary=part"},
             "--part\r\nContent-Disposition: form-data; name=\"stoker-check.txt\"; "
             "filename=\"stoker-check.txt\"\r\n\r\nStoker can upload here.\r\n--part--\r\n"});
  send_with_token({"DELETE", url}, "a deletion");
}

std::string sha256_of(const std::string& file, const stoker::Host& host) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(::EVP_MD_CTX_new(),
                                                                   ::EVP_MD_CTX_free);
  ::EVP_DigestInit_ex(context.get(), ::EVP_sha256(), nullptr);
  std::ifstream stream(file, std::ios::binary);
  for (std::vector<char> piece(1U << 20U);
       stream.read(piece.data(), std::ssize(piece)).gcount() > 0;) {
    ::EVP_DigestUpdate(context.get(), piece.data(), static_cast<std::size_t>(stream.gcount()));
    host.progress();
  }
  std::array<unsigned char, 32> digest{};
  ::EVP_DigestFinal_ex(context.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace clearml
