/* [router]. */
#include "schema.h"

#define ROUTER(field) offsetof(kbn_router_settings, field)
static const kbn_setting_row rows[] = {
    {"dead_after", &kbn_as_duration, ROUTER(dead_after_ms), "1s", .least = 100, .most = KBN_HOUR_MS},
    {"log_size", &kbn_as_size, ROUTER(log_bytes), "256MB", .least = 100000, .most = 1000000000000},
    {"retained_size", &kbn_as_size, ROUTER(retained_bytes), "160MB", .least = 10000, .most = 4000000000},
    {"catch_up_rate", &kbn_as_integer, ROUTER(catch_up_rate), "1000", .least = 1, .most = 1000000},
    {"transit", &kbn_as_sites, .offset = ROUTER(transit)},
    {"join_window", &kbn_as_duration, ROUTER(join_window_ms), "1m", .most = 3650 * KBN_DAY_MS},
    {"listen", &kbn_as_address, .offset = ROUTER(listen)},
    {"compression", &kbn_as_switch, ROUTER(compression), .fallback = "on"},
    {"watch_only", &kbn_as_switch, ROUTER(watch_only), .fallback = "off"},
    KBN_LOGIN_ROWS(ROUTER(login)),
    KBN_NATS_LOGIN_ROWS(ROUTER(login)),
};

void kbn_section_check_login(kbn_mesh_reader *reader, const kbn_section *section) {
    kbn_section_require(reader, section, "tls_certificate", "tls_key");
    kbn_section_require(reader, section, "tls_key", "tls_certificate");
    kbn_section_require(reader, section, "password", "username");
    kbn_section_require(reader, section, "password_file", "username");
    const kbn_ini_line *password = kbn_section_find(section, "password");
    if (password && kbn_section_find(section, "password_file"))
        kbn_problem_at(reader, password->location, "both password and password_file are set; remove one");
    const kbn_ini_line *token = kbn_section_find(section, "nats_token_file");
    if (token && kbn_section_find(section, "credentials_file"))
        kbn_problem_at(reader, token->location,
                       "both nats_token_file and credentials_file are set; remove one");
}

const kbn_section_kind kbn_router_section = {
    .name = "router", .offset = offsetof(kbn_mesh, router), KBN_ROWS(rows), .close = kbn_section_check_login};

bool kbn_mesh_has_transit(const kbn_mesh *mesh, const char *site) {
    return mesh->router.transit.is_all || kbn_site_set_find(&mesh->router.transit, site);
}

bool kbn_mesh_expects_router(const kbn_mesh_broker *site) {
    return kbn_urls_have_mqtt(&site->urls) || site->needs_router || site->router_port;
}

bool kbn_mesh_dials_nats(const kbn_mesh *mesh, const kbn_mesh_link *link) {
    const kbn_mesh_broker *near = kbn_mesh_find_broker(mesh, link->key.from, NULL);
    const kbn_mesh_broker *far = kbn_mesh_find_broker(mesh, link->key.to, NULL);
    return near && far && kbn_urls_count(&link->urls, KBN_SCHEME_BIT(KBN_NATS)) &&
           !kbn_urls_have_mqtt(&far->urls) &&
           (kbn_mesh_expects_router(far) || kbn_urls_are_nats(&near->urls));
}

kbn_login kbn_mesh_login(const kbn_mesh *mesh, const kbn_mesh_broker *broker) {
    bool has_own = broker->login.username || broker->login.nats_token_file || broker->login.credentials_file;
    kbn_login login = has_own ? broker->login : mesh->router.login;
    const kbn_login *certified = broker->login.tls_key ? &broker->login : &mesh->router.login;
    login.tls_certificate = certified->tls_certificate;
    login.tls_key = certified->tls_key;
    login.ca_file = broker->login.ca_file ? broker->login.ca_file : mesh->router.login.ca_file;
    return login;
}

kbn_login kbn_login_copy(const kbn_login *login, kbn_arena *arena) {
    return (kbn_login){.username = kbn_arena_strdup(arena, login->username),
                       .password = kbn_arena_strdup(arena, login->password),
                       .password_file = kbn_arena_strdup(arena, login->password_file),
                       .ca_file = kbn_arena_strdup(arena, login->ca_file),
                       .tls_certificate = kbn_arena_strdup(arena, login->tls_certificate),
                       .tls_key = kbn_arena_strdup(arena, login->tls_key),
                       .nats_token_file = kbn_arena_strdup(arena, login->nats_token_file),
                       .credentials_file = kbn_arena_strdup(arena, login->credentials_file)};
}
