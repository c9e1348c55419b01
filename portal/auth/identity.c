#include "identity.h"

#include <string.h>
#include <strings.h>

#include "kbn/base/text.h"
#include "state.h"

static const char *header(const kbn_request *request, const char *name) {
    return kbn_exchange_header(request->exchange, name);
}

static bool comes_from_trusted_proxy(const kbn_request *request) {
    kbn_address peer = kbn_exchange_peer(request->exchange);
    KBN_EACH (subnet, request->portal->engine->mesh->portal.trusted_proxies)
        if (kbn_address_in_subnet(&peer, subnet))
            return true;
    return false;
}

static const char *bearer_token(const kbn_request *request) {
    static const char scheme[] = "Bearer ";
    const char *text = header(request, "Authorization");
    if (!text || strncasecmp(text, scheme, strlen(scheme)) != 0)
        return NULL;
    return text + strlen(scheme) + strspn(text + strlen(scheme), " ");
}

bool kbn_comes_from_peer(const kbn_request *request) {
    const char *key = bearer_token(request);
    return key && kbn_aggregator_is_peer_key(request->portal->aggregator, key);
}

static const char *proxy_user(const kbn_request *request) {
    const char *name = request->portal->engine->mesh->portal.user_header;
    const char *user = name && comes_from_trusted_proxy(request) ? header(request, name) : NULL;
    return user && kbn_name_check(user, NULL) ? user : NULL;
}

static kbn_account *account_of_proxy_user(const kbn_engine *engine, const char *user) {
    kbn_account *account = kbn_account_find(&engine->settings, KBN_USER, user);
    const char *role = engine->mesh->portal.default_role;
    if (account || !role)
        return account;
    return kbn_account_new(KBN_USER, user, (kbn_role)kbn_word_find(kbn_role_names, KBN_ROLE_COUNT, role));
}

static kbn_account *find_account(kbn_request *request, kbn_error *err) {
    const kbn_settings *settings = &request->portal->engine->settings;
    const char *token = bearer_token(request), *user, *cookie;
    kbn_account *account = token ? kbn_token_index_find(&request->portal->tokens, settings, token) : NULL;
    if (account) {
        request->auth_method = KBN_BY_TOKEN;
    } else if ((user = proxy_user(request))) { /* Such a proxy may pass on a token of its own. */
        request->auth_method = KBN_BY_PROXY;
        if (!(account = account_of_proxy_user(request->portal->engine, user)))
            kbn_error_set(err, KBN_FAULT_DENIED, "\"%s\" has no account here; ask an administrator", user);
    } else if (token) {
        request->auth_method = KBN_BY_TOKEN;
        kbn_error_set(err, KBN_FAULT_DENIED, "the token is unknown, or was revoked");
    } else if ((cookie = kbn_exchange_cookie(request->exchange, request->portal->cookie_name))) {
        request->auth_method = KBN_BY_COOKIE;
        if (!(account = kbn_session_find(request->portal->engine, cookie, kbn_wall_ms())))
            kbn_error_set(err, KBN_FAULT_DENIED, "the session has ended; sign in again");
    } else {
        kbn_error_set(err, KBN_FAULT_DENIED, "sign in, or send a token as \"Authorization: Bearer TOKEN\"");
    }
    return account;
}

bool kbn_identify(kbn_request *request, kbn_error *err) {
    kbn_account_release(&request->account);
    request->account = find_account(request, err);
    request->reader.grant = request->account ? &request->account->grant : NULL;
    request->identified_at = request->portal->engine->settings.revision;
    return request->account != NULL;
}

static const char *after_scheme(const char *url) {
    const char *mark = url ? strstr(url, "://") : NULL;
    return mark ? mark + strlen("://") : "";
}

static bool names_host(const char *text, const char *host) {
    size_t length = text ? strcspn(text, "/,") : 0;
    return length && length == strlen(host) && strncasecmp(text, host, length) == 0;
}

/* Browsers send Sec-Fetch-Site over HTTPS and to loopback, and Origin with every POST. No page can set
 * either. A request with neither is not a browser's, and then only a cookie would be suspect. */
bool kbn_check_same_origin(const kbn_request *request, kbn_error *err) {
    const char *site = header(request, "Sec-Fetch-Site"), *origin = header(request, "Origin");
    const char *host = after_scheme(origin);
    if (site)
        return strcmp(site, "same-origin") == 0 ||
               kbn_fail_as(err, KBN_FAULT_DENIED, "another site sent this request, so it was refused");
    if (!origin)
        return request->auth_method == KBN_BY_NOTHING ||
               kbn_fail_as(err, KBN_FAULT_DENIED, "a change needs a bearer token, or else an Origin header");
    return names_host(header(request, "Host"), host) ||
           names_host(header(request, "X-Forwarded-Host"), host) ||
           names_host(after_scheme(request->portal->engine->mesh->portal.url.text), host) ||
           kbn_fail_as(err, KBN_FAULT_DENIED,
                       "this request came from %.100s, so it was refused; if that is this portal behind a "
                       "proxy, set url in [portal]",
                       origin);
}

kbn_address kbn_client_address(const kbn_request *request) {
    const char *chain = comes_from_trusted_proxy(request) ? header(request, "X-Forwarded-For") : NULL;
    /* Only the last entry is the proxy's own word. */
    const char *comma = chain ? strrchr(chain, ',') : NULL, *last = comma ? comma + 1 : chain;
    kbn_address address;
    if (last && kbn_address_parse(last + strspn(last, " "), 0, &address))
        return address;
    return kbn_exchange_peer(request->exchange);
}

bool kbn_client_uses_tls(const kbn_request *request) {
    const char *origin = header(request, "Origin");
    return kbn_server_uses_tls(request->portal->server) ||
           (origin && kbn_text_starts_with(origin, "https:")) ||
           kbn_text_equal(header(request, "X-Forwarded-Proto"), "https");
}

/* Returns NULL unless the path starts with the prefix, which may be NULL. */
static const char *without_prefix(const char *path, const char *prefix) {
    size_t length = prefix ? strlen(prefix) : 0;
    while (length && prefix[length - 1] == '/')
        length--;
    bool has = length && strncmp(path, prefix, length) == 0 && (path[length] == '/' || !path[length]);
    return has ? path + length : NULL;
}

const char *kbn_path_within_portal(const kbn_request *request, const char *path) {
    const kbn_mesh *mesh = request->portal->engine->mesh;
    const char *rest = without_prefix(path, strchr(after_scheme(mesh->portal.url.text), '/'));
    KBN_EACH (url, mesh->aggregator.urls)
        if (!rest)
            rest = without_prefix(path, strchr(after_scheme(url->text), '/'));
    KBN_EACH (domain, mesh->aggregator.domains)
        KBN_EACH (url, *kbn_mesh_aggregators_of(mesh, *domain))
            if (!rest)
                rest = without_prefix(path, strchr(after_scheme(url->text), '/'));
    if (!rest)
        rest = without_prefix(path, header(request, "X-Forwarded-Prefix"));
    return rest ? rest : path;
}

bool kbn_account_may_have_changed(const kbn_request *request) {
    return request->identified_at != request->portal->engine->settings.revision;
}
