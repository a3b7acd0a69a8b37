#include <curl/curl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <stoker/cpp/error.hpp>
#include <string>

#include "foundation/http/module.hpp"

namespace stoker::http {
namespace {

template <class T, auto Free>
using Owned = std::unique_ptr<T, decltype([](T* owned) { Free(owned); })>;

bool is_set(const char* text) { return text != nullptr && *text != '\0'; }

// A packaged libcurl doesn't know where this distribution keeps its certificates.
const char* system_bundle() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {
    if (::access(path, R_OK) == 0) {
      return path;
    }
  }
  return nullptr;
}

// Returns "https://host:port", or "" if the address is not HTTP or HTTPS.
std::string server_of(const char* address) {
  const Owned<CURLU, curl_url_cleanup> url(::curl_url());
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    ::curl_url_get(url.get(), which, &text, 0);
    const Owned<char, curl_free> owner(text);
    return std::string(text != nullptr ? text : "");
  };
  if (address == nullptr || ::curl_url_set(url.get(), CURLUPART_URL, address, 0) != CURLUE_OK ||
      (part(CURLUPART_SCHEME) != "http" && part(CURLUPART_SCHEME) != "https")) {
    return "";
  }
  const std::string port = part(CURLUPART_PORT);
  return part(CURLUPART_SCHEME) + "://" + part(CURLUPART_HOST) + (port.empty() ? "" : ":" + port);
}

// Each thread has its own client, whose curl handle keeps connections open.
class Client {
 public:
  const stoker_http_response& send(const Settings& settings, const stoker_host* host,
                                   const stoker_http_request& request) {
    server_ = server_of(request.url);
    if (server_.empty()) {
      throw BadInput("its address is not like http://HOST:PORT or https://HOST; correct it");
    }
    ::curl_easy_reset(handle_.get());
    body_.clear();
    problem_.front() = '\0';
    set(CURLOPT_URL, request.url);
    set(CURLOPT_CUSTOMREQUEST, request.method);
    set(CURLOPT_FRESH_CONNECT, request.is_unrepeatable != 0 ? 1L : 0L);
    set_up_transfer(settings, host, request.upload);
    set_up_security(settings, request);
    set_headers(request);
    set_body(request);
    const CURLcode code = ::curl_easy_perform(handle_.get());
    file_.reset();
    if (code != CURLE_OK) {
      fail(code);
    }
    redirect_ = server_of(get<const char*>(CURLINFO_REDIRECT_URL));
    response_ = {sizeof(stoker_http_response),
                 static_cast<std::int32_t>(get<long>(CURLINFO_RESPONSE_CODE)),
                 body_.data(),
                 body_.size(),
                 server_.c_str(),
                 redirect_.c_str(),
                 static_cast<double>(get<curl_off_t>(CURLINFO_RETRY_AFTER))};
    return response_;
  }

 private:
  template <class T>
  void set(CURLoption option, T value) {
    ::curl_easy_setopt(handle_.get(), option, value);
  }

  template <class T>
  T get(CURLINFO what) const {
    T value{};
    ::curl_easy_getinfo(handle_.get(), what, &value);
    return value;
  }

  static std::size_t collect(char* bytes, std::size_t /*size*/, std::size_t count, void* into) {
    constexpr std::size_t most_bytes = 16U << 20U;
    auto& body = *static_cast<std::string*>(into);
    if (body.size() + count > most_bytes) {
      return 0;
    }
    body.append(bytes, count);
    return count;
  }

  // A transfer has its own timeout, so it reports progress to the watchdog while it waits.
  static int show_progress(void* context, curl_off_t /*a*/, curl_off_t /*b*/, curl_off_t /*c*/,
                           curl_off_t /*d*/) {
    const auto* host = static_cast<const stoker_host*>(context);
    host->progress(host);
    return 0;
  }

  void set_up_transfer(const Settings& settings, const stoker_host* host, const char* upload) {
    // The timeout limits silence, not the whole transfer, so a large upload may take any time.
    const double timeout = settings.timeout_seconds;
    const double silence = is_set(upload) ? upload_timeout(timeout, upload) : timeout;
    set(CURLOPT_CONNECTTIMEOUT, static_cast<long>(std::ceil(timeout)));
    set(CURLOPT_LOW_SPEED_TIME, static_cast<long>(std::ceil(silence)));
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    set(CURLOPT_USERAGENT, "stoker");
    set(CURLOPT_ERRORBUFFER, problem_.data());
    set(CURLOPT_WRITEFUNCTION, &collect);
    set(CURLOPT_WRITEDATA, &body_);
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_XFERINFOFUNCTION, &show_progress);
    set(CURLOPT_XFERINFODATA, host);
    if (is_set(settings.proxy)) {
      set(CURLOPT_PROXY, settings.proxy);
    }
  }

  void set_up_security(const Settings& settings, const stoker_http_request& request) {
    if (const char* bundle = system_bundle()) {
      set(CURLOPT_CAINFO, bundle);
      set(CURLOPT_PROXY_CAINFO, bundle);
    }
    const std::array<const char*, 5> bundles{
        settings.ca_bundle, request.ca_bundle, std::getenv("REQUESTS_CA_BUNDLE"),
        std::getenv("CURL_CA_BUNDLE"), std::getenv("SSL_CERT_FILE")};
    if (const auto* bundle = std::ranges::find_if(bundles, is_set); bundle != bundles.end()) {
      struct stat status {};
      set(::stat(*bundle, &status) == 0 && S_ISDIR(status.st_mode) ? CURLOPT_CAPATH
                                                                   : CURLOPT_CAINFO,
          *bundle);
    }
    if (is_set(request.client_certificate)) {
      set(CURLOPT_SSLCERT, request.client_certificate);
    }
    if (request.skips_verification != 0) {
      set(CURLOPT_SSL_VERIFYPEER, 0L);
      set(CURLOPT_SSL_VERIFYHOST, 0L);
    }
    if (is_set(request.user)) {
      set(CURLOPT_USERNAME, request.user);
      set(CURLOPT_PASSWORD, request.password);
    }
  }

  void set_headers(const stoker_http_request& request) {
    // Without an empty "Expect:" header, each large body would wait for a "100 Continue".
    headers_.reset(::curl_slist_append(nullptr, "Expect:"));
    for (const char* const* header = request.headers; header != nullptr && *header != nullptr;
         ++header) {
      if (std::strpbrk(*header, "\r\n") != nullptr) {
        throw BadInput("the header " + std::string(*header, std::strcspn(*header, ":\r\n")) +
                       " would hold a line break; remove it from that setting");
      }
      ::curl_slist_append(headers_.get(), *header);
    }
    set(CURLOPT_HTTPHEADER, headers_.get());
  }

  void set_body(const stoker_http_request& request) {
    if (!is_set(request.upload)) {
      if (std::strcmp(request.method, "GET") != 0) {
        set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body_bytes));
        set(CURLOPT_POSTFIELDS, request.body != nullptr ? request.body : "");
      }
      return;
    }
    file_.reset(std::fopen(request.upload, "rbe"));
    struct stat status {};
    if (!file_ || ::fstat(::fileno(file_.get()), &status) != 0) {
      throw Refused("cannot read " + std::string(request.upload) + ": " + std::strerror(errno));
    }
    if (is_set(request.form_field)) {
      form_.reset(::curl_mime_init(handle_.get()));
      curl_mimepart* part = ::curl_mime_addpart(form_.get());
      ::curl_mime_name(part, request.form_field);
      ::curl_mime_filedata(part, request.upload);
      set(CURLOPT_MIMEPOST, form_.get());
    } else {
      set(CURLOPT_UPLOAD, 1L);
      set(CURLOPT_READDATA, file_.get());
      set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(status.st_size));
    }
  }

  [[noreturn]] void fail(CURLcode code) const {
    // The detailed text may quote the proxy's address, with its password.
    const bool may_quote = code == CURLE_COULDNT_RESOLVE_PROXY || problem_.front() == '\0';
    const std::string text = "cannot reach " + server_ + ": " +
                             (may_quote ? ::curl_easy_strerror(code) : problem_.data());
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
      throw BadInput(text + "; if its certificate is your organisation's, set ca_bundle");
    }
    if (code == CURLE_SSL_CERTPROBLEM || code == CURLE_URL_MALFORMAT) {
      throw BadInput(text);
    }
    throw Retry(text);
  }

  Owned<CURL, curl_easy_cleanup> handle_{::curl_easy_init()};
  Owned<curl_slist, curl_slist_free_all> headers_;
  Owned<curl_mime, curl_mime_free> form_;
  Owned<std::FILE, std::fclose> file_;
  std::array<char, CURL_ERROR_SIZE> problem_{};
  std::string server_;
  std::string redirect_;
  std::string body_;
  stoker_http_response response_{};
};

}  // namespace

extern "C" __attribute__((visibility("default"))) Send stoker_http_send;

stoker_status stoker_http_send(const Settings& settings, const stoker_host* host,
                               const stoker_http_request& request,
                               const stoker_http_response** response, stoker_error* error) {
  return detail::catching(error, [&] {
    static const CURLcode started = ::curl_global_init(CURL_GLOBAL_DEFAULT);
    if (started != CURLE_OK) {
      throw Retry(std::string("cannot start libcurl: ") + ::curl_easy_strerror(started));
    }
    thread_local Client client;
    *response = &client.send(settings, host, request);
  });
}

}  // namespace stoker::http
