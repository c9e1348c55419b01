/* Takes each request from the server to its route's handler, past the checks that all routes share. */
#include <string.h>
#include <strings.h>

#include "answer.h"
#include "api/events.h"
#include "auth/identity.h"
#include "http_routes.h"
#include "kbn/base/text.h"
#include "pages/base_page.h"
#include "pages/sent_form.h"
#include "state.h"

static bool reads_only(const kbn_http_route *route) {
    return strcmp(route->method, "GET") == 0;
}

static bool accepts_html(const kbn_request *request) {
    const char *accept = kbn_exchange_header(request->exchange, "Accept");
    return accept && kbn_text_starts_with(accept, "text/html");
}

static bool choose_media(kbn_request *request, kbn_error *err) {
    static const char *const names[] = {[KBN_XML] = "xml", [KBN_JSON] = "json", [KBN_CSV] = "csv"};
    const kbn_http_route *route = request->route;
    bool for_people = route && reads_only(route) ? route->page != NULL : accepts_html(request);
    size_t media = for_people ? KBN_HTML : KBN_XML;
    bool known =
        kbn_fields_get_word(&request->fields, "format", names, route && route->csv ? 3 : 2, &media, err);
    request->media = (kbn_media)media;
    return known;
}

static const char *method_of(const kbn_request *request, const char *sent) {
    if (strcmp(sent, "HEAD") == 0)
        return "GET";
    /* A form can only POST, so it names any other method in its URL. */
    const char *meant = strcmp(sent, "POST") == 0 ? kbn_fields_get(&request->fields, "method") : NULL;
    return meant ? meant : sent;
}

static void refuse_unrouted(kbn_request *request, const kbn_request_line *line) {
    const char *last_part = strrchr(line->path, '/');
    if (!*request->path && last_part) { /* Relative links need the prefix's final slash. */
        KBN_AUTO_FREE char *location = kbn_format(".%s/", last_part);
        kbn_answer(request, 308, "text/plain", NULL);
        kbn_exchange_add_header(request->exchange, "Location", location);
    } else if (kbn_http_route_find(NULL, request->path)) {
        KBN_AUTO_FREE char *methods = kbn_http_route_methods(request->path);
        KBN_AUTO_FREE char *message = kbn_format("%s takes only %s", request->path, methods);
        kbn_answer_refusal(request, 405, message);
        kbn_exchange_add_header(request->exchange, "Allow", methods);
    } else {
        KBN_AUTO_FREE char *message = kbn_format("there is nothing at %.200s; /api/v1 lists all", line->path);
        kbn_answer_refusal(request, 404, message);
    }
}

static bool can_sign_in(const kbn_request *request) {
    return request->auth_method != KBN_BY_PROXY && request->auth_method != KBN_BY_TOKEN &&
           request->media == KBN_HTML && accepts_html(request);
}

static void refuse_unauthenticated(kbn_request *request, const kbn_error *err) {
    if (request->auth_method == KBN_BY_PROXY) {
        kbn_answer_error(request, err);
    } else if (can_sign_in(request)) {
        KBN_AUTO_BUFFER target = {0};
        kbn_buffer_add_text(&target, "sign-in");
        if (request->route->page && request->path[1]) {
            KBN_AUTO_FREE char *here = kbn_request_address(request);
            kbn_buffer_add_text(&target, "?next=");
            kbn_buffer_add_url(&target, here);
        }
        kbn_answer_redirect(request, target.data);
    } else {
        kbn_answer_refusal(request, 401, err->text);
    }
}

static bool check_rights(const kbn_request *request, kbn_error *err) {
    const kbn_http_route *route = request->route;
    if (request->account && !kbn_audience_includes(route->audience, request->account->grant.role))
        return kbn_fail_as(err, KBN_FAULT_DENIED, "the role %s may not %s %s",
                           kbn_role_names[request->account->grant.role], route->method, route->path);
    return reads_only(route) || request->auth_method == KBN_BY_TOKEN || kbn_check_same_origin(request, err);
}

/* Another site's form comes without the cookie too, and must not be offered to whoever signs in. */
static bool is_draft_without_session(const kbn_request *request) {
    return request->route->has_draft && !request->account && can_sign_in(request) &&
           kbn_check_same_origin(request, NULL);
}

/* Returns whether the request's body may be read. If it may not, the request has been answered. */
static bool admit(kbn_request *request) {
    kbn_error err;
    if (request->route->audience == KBN_FOR_PEERS && kbn_comes_from_peer(request))
        return true;
    if (request->route->audience != KBN_FOR_ANYONE && !kbn_identify(request, &err)) {
        if (is_draft_without_session(request))
            return true;
        refuse_unauthenticated(request, &err);
        return false;
    }
    if (check_rights(request, &err))
        return true;
    kbn_answer_error(request, &err);
    return false;
}

static void *on_open(void *context, kbn_exchange *exchange, const kbn_request_line *line) {
    kbn_portal *portal = context;
    kbn_request *request = kbn_alloc(1, sizeof *request);
    *request = (kbn_request){.portal = portal, .exchange = exchange, .reader = {.portal = portal}};
    request->path =
        kbn_http_route_find(NULL, line->path) ? line->path : kbn_path_within_portal(request, line->path);
    kbn_error err;
    bool understood = kbn_fields_parse(&request->fields, line->query, strlen(line->query), &err);
    request->route = kbn_http_route_find(method_of(request, line->method), request->path);
    understood = choose_media(request, understood ? &err : NULL) && understood;
    if (!request->route)
        refuse_unrouted(request, line);
    else if (!admit(request))
        return request;
    else if (!understood)
        kbn_answer_error(request, &err);
    else
        kbn_exchange_accept(exchange, request->route->raw_body_limit ? request->route->raw_body_limit
                                                                     : KBN_MAX_FORM_BYTES);
    return request;
}

static bool read_form(kbn_request *request, const kbn_buffer *body, kbn_error *err) {
    static const char form_type[] = "application/x-www-form-urlencoded";
    if (request->route->raw_body_limit || !body->size)
        return true;
    const char *type = kbn_exchange_header(request->exchange, "Content-Type");
    if (type && strncasecmp(type, form_type, strlen(form_type)) != 0)
        return kbn_fail(err, "the body must be a form (%s), not %.80s", form_type, type);
    return kbn_fields_parse(&request->fields, body->data, body->size, err) && choose_media(request, err);
}

static void on_settled(void *context, const kbn_error *err) {
    kbn_request *request = context;
    if (err)
        kbn_answer_error(request, err);
    else
        kbn_run_handler(request, request->route->handle);
}

static bool dispatch(kbn_request *request, kbn_error *err) {
    const kbn_http_route *route = request->route;
    kbn_aggregator *aggregator = request->portal->aggregator;
    if (!read_form(request, request->body, err))
        return false;
    if (route->has_draft && !request->account) {
        KBN_AUTO_FREE char *draft = kbn_sent_form_pack(request);
        return kbn_page_answer_sign_in(request, 401,
                                       "Your session has ended. Sign in, and your draft comes back.", draft);
    }
    /* The script asks by itself, and wants no HTML. */
    const char *question = kbn_fields_get(&request->fields, "ask");
    if (question && request->account && !reads_only(route) && request->media == KBN_HTML)
        return kbn_page_answer_question(request, question);
    /* A large network that keeps reporting is never settled for long, and its pages refresh anyway. */
    if (route->at_once || (route->page && !kbn_request_network_is_small(request)))
        return route->handle(request, err);
    if (!reads_only(route))
        return kbn_aggregator_can_store(aggregator, err) && route->handle(request, err);
    kbn_aggregator_when_settled(aggregator, on_settled, request);
    return true;
}

static void on_complete(void *context, const kbn_buffer *body, const kbn_error *err) {
    kbn_request *request = context;
    bool maybe_revoked = request->account && kbn_account_may_have_changed(request);
    if (maybe_revoked && !admit(request))
        return;
    request->body = body;
    if (err)
        kbn_answer_error(request, err);
    else
        kbn_run_handler(request, dispatch);
    request->body = NULL;
}

static void on_close(void *context) {
    kbn_request *request = context;
    if (request->release_state)
        request->release_state(request->state);
    free(request->state);
    kbn_document_free(&request->document);
    kbn_buffer_free(&request->output);
    kbn_fields_free(&request->fields);
    kbn_account_release(&request->account);
    free(request);
}

kbn_portal *kbn_portal_open(uv_loop_t *loop, kbn_aggregator *aggregator, const kbn_endpoint *listen,
                            kbn_error *err) {
    kbn_portal *portal = kbn_alloc(1, sizeof *portal);
    *portal = (kbn_portal){.aggregator = aggregator, .engine = kbn_aggregator_engine(aggregator)};

    const kbn_aggregator_settings *settings = &portal->engine->mesh->aggregator;
    portal->server = kbn_server_open(
        loop, listen, settings->tls_certificate, settings->tls_key,
        (kbn_server_hooks){.open = on_open, .complete = on_complete, .close = on_close, .context = portal},
        err);
    if (!portal->server) {
        free(portal);
        return NULL;
    }
    /* Cookies ignore ports, so two aggregators on one host need different names. */
    portal->cookie_name = kbn_format("kbn_%.8s", kbn_secret_digest(kbn_aggregator_id(aggregator), NULL).text);
    portal->throttle = kbn_alloc(1, sizeof *portal->throttle);
    memcpy(portal->throttle->seed, kbn_uuid_random().bytes, sizeof portal->throttle->seed);
    portal->pages = kbn_pages_new();
    portal->workers = kbn_workers_new(loop);
    portal->event_streams = kbn_event_streams_new(loop);
    kbn_aggregator_on_events(aggregator, kbn_event_streams_notify, portal->event_streams);
    return portal;
}

const char *kbn_portal_url(const kbn_portal *portal) {
    return kbn_server_url(portal->server);
}

bool kbn_portal_renew_certificate(kbn_portal *portal, const kbn_aggregator_settings *settings,
                                  kbn_error *err) {
    if (kbn_server_uses_tls(portal->server) != (settings->tls_certificate != NULL))
        return kbn_fail(err, "a change between HTTP and HTTPS takes effect at the next start");
    return !settings->tls_certificate ||
           kbn_server_load_certificate(portal->server, settings->tls_certificate, settings->tls_key, err);
}

void kbn_portal_stop(kbn_portal *portal) {
    kbn_server_stop(portal->server);
    kbn_event_streams_stop(portal->event_streams);
}

void kbn_portal_free(kbn_portal *portal) {
    if (!portal)
        return;
    kbn_server_free(portal->server);
    kbn_pages_free(portal->pages);
    kbn_token_index_free(&portal->tokens);
    free(portal->event_streams);
    free(portal->workers);
    free(portal->throttle);
    free(portal->cookie_name);
    free(portal);
}
