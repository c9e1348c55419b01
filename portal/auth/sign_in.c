/* Signing in and out. Neither waits for the disk: people need the portal most when that is full. */
#include <inttypes.h>
#include <string.h>

#include "answer.h"
#include "auth.h"
#include "http_routes.h"
#include "identity.h"
#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "pages/base_page.h"
#include "pages/sent_form.h"
#include "state.h"
#include "typed.h"

/* An attempt counts against its address, and against the name that it is for. */
static kbn_strings throttle_keys(const kbn_request *request, const char *name) {
    kbn_address address = kbn_client_address(request);
    address.port = 0;
    if (!kbn_address_is_v4(&address)) /* One host has a whole /64. */
        memset(address.host + 8, 0, 8);
    kbn_strings keys = {0};
    kbn_strings_add(&keys, kbn_address_format(&address).text);
    if (name)
        KBN_APPEND(keys, kbn_format("user %s", name));
    return keys;
}

static void refuse(kbn_request *request, unsigned status, const char *message) {
    if (request->media == KBN_HTML && !request->account)
        kbn_page_answer_sign_in(request, status, message, kbn_fields_get(&request->fields, "draft"));
    else
        kbn_answer_refusal(request, status, message);
}

bool kbn_attempt_begin(kbn_request *request, const char *name) {
    KBN_AUTO(kbn_strings_free) kbn_strings keys = throttle_keys(request, name);
    int64_t now_ms = kbn_steady_ms(), wait_ms = 0;
    KBN_EACH (key, keys)
        wait_ms = KBN_MAX(wait_ms, kbn_throttle_wait_ms(request->portal->throttle, *key, now_ms));
    if (wait_ms) {
        KBN_AUTO_FREE char *seconds = kbn_format("%" PRId64, (wait_ms + 999) / 1000);
        KBN_AUTO_FREE char *message = kbn_format("too many attempts; try again in %s s", seconds);
        refuse(request, 429, message);
        kbn_exchange_add_header(request->exchange, "Retry-After", seconds);
        return false;
    }
    KBN_EACH (key, keys)
        kbn_throttle_charge(request->portal->throttle, *key, now_ms);
    return true;
}

void kbn_attempt_succeeded(kbn_request *request, const char *name) {
    KBN_AUTO(kbn_strings_free) kbn_strings keys = throttle_keys(request, name);
    KBN_EACH (key, keys)
        kbn_throttle_refund(request->portal->throttle, *key);
}

/* Without a Path, a cookie holds for the folder of the URL that set it: the portal, wherever that is shown.
 */
static void set_cookie(kbn_request *request, const char *value, int64_t lifetime_ms) {
    KBN_AUTO_FREE char *cookie =
        kbn_format("%s=%s; Max-Age=%" PRId64 "; HttpOnly; SameSite=Lax%s", request->portal->cookie_name,
                   value, lifetime_ms / 1000, kbn_client_uses_tls(request) ? "; Secure" : "");
    kbn_exchange_add_header(request->exchange, "Set-Cookie", cookie);
}

/* Returns false if the sign-in carries no draft that this account could send. */
static bool answer_with_draft(kbn_request *request, const kbn_account *account) {
    const char *packed = kbn_fields_get(&request->fields, "draft"), *method, *path;
    KBN_AUTO(kbn_fields_free) kbn_fields fields = {0};
    if (!packed || !kbn_sent_form_unpack(packed, &fields, &method, &path))
        return false;
    const kbn_http_route *route = kbn_http_route_find(method, path);
    return route && route->has_draft && kbn_audience_includes(route->audience, account->grant.role) &&
           kbn_page_answer_draft(request, route, &fields);
}

/* Starts a session for the account, or refuses the sign-in if that is NULL. */
static void finish_sign_in(kbn_request *request, const kbn_account *account, const char *name) {
    if (!account) {
        kbn_address address = kbn_client_address(request);
        kbn_log_warning("a sign-in from %s failed", kbn_address_format(&address).text);
        refuse(request, 401,
               name ? "the name or the password is wrong" : "the token is unknown, or was revoked");
        return;
    }
    kbn_attempt_succeeded(request, name);
    if (!kbn_audience_includes(KBN_FOR_VIEWERS, account->grant.role)) {
        refuse(request, 403, "this token is a broker's, which reports and cannot read pages; use another");
        return;
    }
    int64_t lifetime_ms = request->portal->engine->mesh->portal.session_lifetime_ms;
    kbn_error err;
    KBN_AUTO_FREE char *cookie =
        kbn_session_start(request->portal->engine, account, lifetime_ms, kbn_now(), &err);
    if (!cookie) {
        kbn_answer_error(request, &err);
        return;
    }
    if (!answer_with_draft(request, account))
        kbn_answer_redirect(request, kbn_fields_get(&request->fields, "next"));
    set_cookie(request, cookie, lifetime_ms);
}

static void release_claim(void *state) {
    kbn_account_release(state);
}

static bool check_password(void *context, kbn_error *err) {
    const kbn_request *request = context;
    const kbn_account *claimed = *(kbn_account **)request->state;
    return kbn_password_matches(claimed ? claimed->credential : NULL,
                                kbn_fields_get(&request->fields, "password")) ||
           kbn_fail(err, "the password is wrong");
}

static void on_checked(void *context, const kbn_error *err) {
    kbn_request *request = context;
    finish_sign_in(request, err ? NULL : *(kbn_account **)request->state,
                   kbn_fields_get(&request->fields, "name"));
}

bool kbn_post_sign_in(kbn_request *request, kbn_error *err) {
    const kbn_fields *form = &request->fields;
    const kbn_settings *settings = &request->portal->engine->settings;
    KBN_AUTO_FREE char *token = kbn_strdup(kbn_fields_get(form, "token"));
    /* An earlier release let a name keep blanks at its ends. */
    const char *typed = kbn_fields_get(form, "name");
    if (typed && !kbn_settings_get(settings, kbn_account_kind_names[KBN_USER], typed))
        kbn_take_trimmed(&request->fields, "name");
    const char *name = token ? NULL : kbn_fields_require(form, "name", err);
    if (!token && !(name && kbn_fields_require(form, "password", err)))
        return false;
    if (!kbn_attempt_begin(request, name))
        return true;
    kbn_account **claimed = kbn_request_new_state(request, sizeof(kbn_account *), release_claim);
    if (token) {
        *claimed = kbn_token_index_find(&request->portal->tokens, settings, kbn_text_trim(token));
        finish_sign_in(request, *claimed, NULL);
        return true;
    }
    *claimed = kbn_account_find(settings, KBN_USER, name);
    return kbn_request_run_blocking(request, check_password, on_checked, request, err);
}

bool kbn_post_sign_out(kbn_request *request, kbn_error *err) {
    const char *cookie = kbn_exchange_cookie(request->exchange, request->portal->cookie_name);
    if (cookie && !kbn_session_end(request->portal->engine, cookie, kbn_now(), err))
        return false;
    kbn_answer_redirect(request, "sign-in");
    set_cookie(request, "", 0);
    return true;
}
