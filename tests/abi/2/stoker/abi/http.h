/* The host's HTTP client: stoker_host.extension(host, STOKER_HTTP_EXTENSION), or NULL if it can't
 * be loaded. It reuses connections, verifies TLS, and honours the proxy and CA variables, and a
 * tracker's `proxy`, `ca_bundle` and `timeout`. It follows no redirect, so credentials reach only
 * the address that they are meant for, and its errors name nothing of a URL but the server. */
#ifndef STOKER_ABI_HTTP_H
#define STOKER_ABI_HTTP_H

#include <stoker/abi/host.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STOKER_HTTP_EXTENSION "stoker.http/1"

/* Any text except `method` and `url` may be NULL or empty. */
typedef struct stoker_http_request {
  size_t size;
  const char* method;
  const char* url;
  const char* const* headers; /* "Name: value", NULL-terminated */
  const char* body;
  size_t body_bytes;
  const char* upload;     /* a file to stream in place of the body, with its length */
  const char* form_field; /* if set, that file goes as the one part of a form, under this name */
  const char* user;       /* for Basic authentication */
  const char* password;
  const char* ca_bundle; /* used unless the config names a bundle */
  const char* client_certificate;
  int32_t skips_verification;
  /* If a reused connection dies without an answer, the client sends the request again at once,
   * unless this is set. Set it for a request that creates something. */
  int32_t is_unrepeatable;
} stoker_http_request;

/* A response is valid until the thread's next request. */
typedef struct stoker_http_response {
  size_t size;
  int32_t status;
  const char* body; /* at most 16 MiB */
  size_t body_bytes;
  const char* server;         /* "https://host:port" */
  const char* redirect;       /* a redirect's server, in the same form, or "" */
  double retry_after_seconds; /* 0 if it isn't given; a tracker's next try waits for it anyway */
} stoker_http_response;

typedef struct stoker_http {
  size_t size;
  /* Returns STOKER_OK for any answer, STOKER_RETRY for none, STOKER_BAD_INPUT for an unusable
   * address or certificate, and STOKER_REFUSED for an unreadable upload. Any thread may call it. */
  stoker_status (*send)(const stoker_host* host, const stoker_http_request* request,
                        const stoker_http_response** response, stoker_error* error);
} stoker_http;

#ifdef __cplusplus
}
#endif
#endif
