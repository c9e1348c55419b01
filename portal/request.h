/* request.h: one request as its handler sees it, and the services that a handler may use. A handler reads
 * through `reader`, changes things through commands.h, and answers through answer.h. */
#pragma once

#include "http/fields.h"
#include "http/server.h"
#include "kbn/aggregator/accounts.h"
#include "kbn/model/document.h"
#include "reader/reader.h"
#include "workers.h"

enum { KBN_MAX_FORM_BYTES = 512 << 10 };
/* Up to this many links, a view of the whole network takes a few milliseconds, and is made on the loop. */
enum { KBN_SMALL_NETWORK_LINKS = 1000, KBN_WHOLE_VIEW_LIMIT_MS = 30000 };

typedef struct kbn_request kbn_request;
typedef struct kbn_event_streams kbn_event_streams;
typedef struct kbn_pages kbn_pages;

/* A request can ask for the first three with format=. Browsers get the last. */
typedef enum { KBN_XML, KBN_JSON, KBN_CSV, KBN_HTML } kbn_media;
/* How the sender has shown who it is. */
typedef enum { KBN_BY_NOTHING, KBN_BY_TOKEN, KBN_BY_COOKIE, KBN_BY_PROXY } kbn_auth_method;

/* A handler that succeeds has answered, or has started something that will. If it fails, its caller answers.
 */
typedef bool kbn_handler(kbn_request *request, kbn_error *err);

/* Who may use a route. Administrators are in each audience but the last, and operators are viewers too. */
typedef enum {
    KBN_FOR_ANYONE,
    KBN_FOR_ANY_ROLE,
    KBN_FOR_BROKERS,
    KBN_FOR_VIEWERS,
    KBN_FOR_OPERATORS,
    KBN_FOR_ADMINS,
    KBN_FOR_PEERS, /* It needs the peer key and no role, because settings hold the hashes of all secrets. */
} kbn_audience;

bool kbn_audience_includes(kbn_audience audience, kbn_role role);

/* One row of the table in http_routes.c. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is that of the table's columns */
typedef struct {
    const char *method, *path;
    kbn_audience audience;
    kbn_handler *handle;
    const struct kbn_page *page;
    const char *content_type; /* It is set where format= has no say in the answer. */
    size_t raw_body_limit;    /* It is set where the body is not a form. */
    bool csv;                 /* The route also answers format=csv. */
    bool has_draft; /* Its form holds what someone typed, which a refusal or a sign-in must give back. */
    /* Without this, a GET waits until rules and routes have seen all reports, and any other method is refused
     * while the store cannot write. */
    bool at_once;
} kbn_http_route;

struct kbn_request {
    kbn_portal *portal; /* Handlers cannot look inside it. */
    kbn_exchange *exchange;
    const kbn_http_route *route;
    const char *path;       /* A proxy's prefix has been removed. */
    kbn_fields fields;      /* They come from the query string and the form. */
    const kbn_buffer *body; /* It is set only during the handler's call. */
    kbn_media media;

    kbn_account *account; /* It is NULL on a route for anyone. */
    kbn_reader reader;
    kbn_auth_method auth_method;
    uint64_t identified_at; /* The revision of the settings from which the account was read. */

    /* These last while the answer is awaited, and are released with the request. */
    xmlNode *document;
    kbn_buffer output;
    void *state;
    void (*release_state)(void *state);
};

/* Gives the request zeroed state. `release` frees what the state points to, and may be NULL. */
KBN_NONNULL void *kbn_request_new_state(kbn_request *request, size_t size, void (*release)(void *state));
/* Returns the path from this request's URL back to the portal's root, such as "../../". Every link is
 * relative, so that no page needs to know where a proxy shows it. The caller frees it. */
KBN_NONNULL char *kbn_request_root(const kbn_request *request);
/* Returns the request's URL from the portal's root, such as "links?sort=to". The caller frees it. */
KBN_NONNULL char *kbn_request_address(const kbn_request *request);

/* Returns whether a view of the whole network can be made on the event loop. */
bool kbn_request_network_is_small(const kbn_request *request);
/* Runs a task on a worker thread, as kbn_workers_submit() does. */
bool kbn_request_run_blocking(const kbn_request *request, kbn_blocking_task *run, kbn_done *done,
                              void *context, kbn_error *err);
/* Runs a job in a child process, as kbn_aggregator_isolate() does. */
void kbn_request_isolate(const kbn_request *request, int64_t limit_ms, kbn_isolated_job *job,
                         kbn_isolated_done *done, void *context);
/* Calls `done` with the request once every change so far is on disk. */
void kbn_request_when_stored(kbn_request *request, kbn_done *done);
/* Fails while the store cannot write. */
bool kbn_request_can_store(const kbn_request *request, kbn_error *err);

KBN_NONNULL kbn_pages *kbn_request_pages(const kbn_request *request);
KBN_NONNULL kbn_event_streams *kbn_request_event_streams(const kbn_request *request);

const char *kbn_media_type(kbn_media media);
/* Writes the document as JSON if that is the media, and otherwise as XML. */
void kbn_media_write(kbn_media media, const xmlNode *root, kbn_buffer *out);
/* Answers with a body, whose content it takes over, and with the security headers. More headers may be added
 * to the exchange afterwards. It returns true. */
bool kbn_answer(kbn_request *request, unsigned status, const char *content_type, kbn_buffer *body);
