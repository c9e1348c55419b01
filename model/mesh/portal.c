/* [portal]. */
#include <string.h>

#include "schema.h"

static bool read_header_name(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    const char *name = value->text;
    if (name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_")])
        return kbn_fail(err, "\"%.60s\" is not a header's name; write one such as X-Forwarded-User", name);
    *(const char **)slot = name;
    return true;
}

static bool read_role(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    static const char *const roles[] = {"viewer", "operator", "admin"};
    size_t role = kbn_word_find(roles, KBN_COUNT(roles), value->text);
    if (role == KBN_COUNT(roles))
        return kbn_fail(err, "\"%.60s\" is not a user's role; write viewer, operator or admin", value->text);
    *(const char **)slot = roles[role];
    return true;
}

static const kbn_value_kind as_header_name = {
    .read = read_header_name, .size = sizeof(char *), .allows_comment = true};
static const kbn_value_kind as_role = {.read = read_role, .size = sizeof(char *), .allows_comment = true};

/* Which proxies to trust is one host's decision, so these settings are local, as credentials are. */
#define PORTAL(field) offsetof(kbn_portal_settings, field)
static const kbn_setting_row rows[] = {
    {"url", &kbn_as_url, PORTAL(url), .schemes = KBN_WEB_SCHEMES},
    {"session_lifetime", &kbn_as_duration, PORTAL(session_lifetime_ms), "12h", .least = 1000,
     .most = 90 * KBN_DAY_MS},
    {"trusted_proxies", &kbn_as_subnet, PORTAL(trusted_proxies), .list = true, .local_only = true},
    {"user_header", &as_header_name, PORTAL(user_header), .local_only = true},
    {"default_role", &as_role, PORTAL(default_role), .local_only = true},
};

static void close_portal(kbn_mesh_reader *reader, const kbn_section *section) {
    kbn_section_require(reader, section, "user_header", "trusted_proxies");
    kbn_section_require(reader, section, "default_role", "user_header");
}

const kbn_section_kind kbn_portal_section = {
    .name = "portal",
    .offset = offsetof(kbn_mesh, portal),
    KBN_ROWS(rows),
    .close = close_portal,
};
