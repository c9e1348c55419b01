/* The pages of users and tokens. Their forms post to the API. */
#include <string.h>

#include "base_page.h"
#include "listing.h"
#include "pages.h"
#include "reader/status.h"
#include "versions.h"

static const kbn_listing_column columns[] = {
    {.name = "name", .title = "Name", .type = KBN_CELL_TEXT},
    {.name = "kind", .title = "Kind", .type = KBN_CELL_TEXT},
    {.name = "role", .title = "Role", .type = KBN_CELL_TEXT},
    {.name = "created", .title = "Created", .type = KBN_CELL_TIME},
    {.name = "limits", .shown = true},
};

static void read_limits(const kbn_grant *grant, kbn_arena *arena, kbn_value *value) {
    KBN_AUTO_BUFFER names = {0};
    KBN_EACH (broker, grant->brokers)
        kbn_buffer_printf(&names, "%s%s", names.size ? ", " : "", *broker);
    KBN_EACH (metric, grant->metrics)
        kbn_buffer_printf(&names, "%s%s", names.size ? ", " : "", *metric);
    kbn_cell_text(value, kbn_arena_strdup(arena, names.data));
}

static void read_account(void *context, const void *item, size_t column, kbn_value *value) {
    const kbn_account *account = item;
    const char *const texts[] = {account->name, kbn_account_kind_names[account->kind],
                                 kbn_role_names[account->grant.role]};
    if (column < KBN_COUNT(texts))
        kbn_cell_text(value, texts[column]);
    else if (columns[column].type == KBN_CELL_TIME)
        kbn_cell_number(value, account->created_wall_ms);
    else
        read_limits(&account->grant, &((kbn_panel *)context)->arena, value);
}

static void add_limits(xmlNode *element, const kbn_grant *grant, size_t most) {
    kbn_set_integer(element, "broker_count", (int64_t)grant->brokers.count);
    for (size_t i = 0; i < grant->brokers.count && i < most; i++)
        kbn_set_text(kbn_element_add(element, "sees-broker"), "name", grant->brokers.items[i]);
    KBN_EACH (metric, grant->metrics)
        kbn_set_text(kbn_element_add(element, "sees-metric"), "name", *metric);
}

static void set_version(const kbn_panel *panel, const kbn_account *account, xmlNode *element) {
    const char *kind = kbn_account_kind_names[account->kind];
    kbn_set_text(element, "version", kbn_version_of_setting(panel->request, kind, account->name).text);
}

static void add_details(void *context, const void *item, xmlNode *row) {
    set_version(context, item, row);
    add_limits(row, &((const kbn_account *)item)->grant, KBN_ROWS_WHEN_COMPACT);
}

static int64_t count_admins(const kbn_accounts *accounts) {
    int64_t count = 0;
    KBN_EACH (account, *accounts)
        count += (*account)->grant.role == KBN_ADMIN;
    return count;
}

static bool build_accounts(kbn_panel *panel, kbn_error *err) {
    kbn_listing_spec spec = {.row_name = "account",
                             .page = "accounts",
                             .columns = columns,
                             .column_count = KBN_COUNT(columns),
                             .default_sort = "-kind",
                             .read = read_account,
                             .extend = add_details,
                             .context = panel};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    KBN_AUTO(kbn_accounts_free) kbn_accounts users = kbn_reader_accounts(panel->reader, KBN_USER);
    KBN_AUTO(kbn_accounts_free) kbn_accounts tokens = kbn_reader_accounts(panel->reader, KBN_TOKEN);
    kbn_set_integer(panel->view, "admins", count_admins(&users) + count_admins(&tokens));
    KBN_EACH (account, users)
        kbn_listing_offer(listing, *account);
    KBN_EACH (account, tokens)
        kbn_listing_offer(listing, *account);
    return kbn_listing_finish(listing);
}

static const kbn_panel_kind accounts_panel = {.name = "accounts", .build = build_accounts};
const kbn_page kbn_accounts_page = {.title = "Accounts", .subject = &accounts_panel};

static void add_account(kbn_panel *panel, const kbn_account *account) {
    xmlNode *element = kbn_element_add(panel->view, "account");
    kbn_set_text(element, "name", account->name);
    kbn_set_text(element, "role", kbn_role_names[account->grant.role]);
    kbn_set_flag(element, "own", strcmp(account->key, panel->request->account->key) == 0);
    kbn_set_flag(element, "has_credential", account->credential);
    add_limits(element, &account->grant, SIZE_MAX);
}

static bool build_account(kbn_panel *panel, kbn_error *err) {
    size_t kind = KBN_USER;
    if (!kbn_fields_get_word(&panel->options, "kind", kbn_account_kind_names, KBN_ACCOUNT_KIND_COUNT, &kind,
                             err))
        return false;
    kbn_set_text(panel->view, "kind", kbn_account_kind_names[kind]);
    kbn_set_flag(panel->view, "single_sign_on", kbn_reader_public_settings(panel->reader).single_sign_on);
    const char *name = kbn_fields_get(&panel->options, "name");
    KBN_AUTO_ACCOUNT *account =
        name ? kbn_reader_find_account(panel->reader, (kbn_account_kind)kind, name) : NULL;
    kbn_set_flag(panel->view, "knows_brokers", kbn_reader_first_broker_name(panel->reader) != NULL);
    if (account) {
        add_account(panel, account);
        set_version(panel, account, panel->view);
    }
    return account || !name ||
           kbn_fail_as(err, KBN_FAULT_MISSING, "there is no %s \"%.130s\"", kbn_account_kind_names[kind],
                       name);
}

static const kbn_panel_kind account_panel = {.name = "account-editor", .build = build_account};
const kbn_page kbn_account_page = {.title = "Account", .subject = &account_panel};

static bool build_profile(kbn_panel *panel, kbn_error *err) {
    (void)err;
    kbn_set_text(panel->view, "kind", kbn_account_kind_names[panel->request->account->kind]);
    kbn_set_flag(panel->view, "has_session", panel->request->auth_method == KBN_BY_COOKIE);
    add_account(panel, panel->request->account);
    return true;
}

static const kbn_panel_kind profile_panel = {.name = "profile", .build = build_profile};
const kbn_page kbn_profile_page = {.title = "Your account", .subject = &profile_panel};

const kbn_page kbn_sign_in_page = {.title = "Sign in"};

bool kbn_get_sign_in(kbn_request *request, kbn_error *err) {
    (void)err;
    return kbn_page_answer_sign_in(request, 200, NULL, NULL);
}
