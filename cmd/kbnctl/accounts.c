/* kbnctl token and kbnctl user. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "kbn/aggregator/visibility.h"
#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "kbn/model/mesh.h"
#include "output.h"

static const kbnctl_column columns[] = {
    {"name", "NAME", KBNCTL_TEXT, false},           {"role", "ROLE", KBNCTL_TEXT, false},
    {"created", "AGE", KBNCTL_AGE, true},           {"brokers", "ONLY BROKERS", KBNCTL_TEXT, true},
    {"metrics", "ONLY METRICS", KBNCTL_TEXT, true},
};

typedef struct {
    const char *role, *password_file;
    kbn_strings brokers, metrics;
} account_options;

typedef struct {
    const char *name, *synopsis, *about, *path;
    bool has_password;
} account_kind;

/* A name that holds a comma stands in double quotes. An empty list would mean "all", so it is refused. */
static bool add_list(kbn_buffer *form, const char *field, const kbn_strings *lists, kbn_error *err) {
    KBN_EACH (list, *lists) {
        KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
        kbn_strings items = {0};
        bool good =
            kbn_list_parse(*list, &arena, &items, err) && (items.count || kbn_fail(err, "it is empty"));
        KBN_EACH (item, items) {
            good = good && kbn_name_check(*item, err);
            kbn_form_add(form, field, *item);
        }
        free(items.items);
        if (!good)
            return kbn_fail_within(err, "--%s", field);
    }
    return true;
}

static bool add_password(kbn_buffer *form, const char *file, kbn_error *err) {
    KBN_AUTO_FREE char *password = NULL;
    if (file || !isatty(STDIN_FILENO)) {
        if (!(password = kbn_file_read_secret(file ? file : "-", err)))
            return kbn_fail_within(err, "the password");
    } else {
        password = kbn_strdup(getpass("Password: "));
        if (!password || !kbn_text_equal(password, getpass("Once more: ")))
            return kbn_fail(err, "the two passwords differ");
    }
    kbn_form_add(form, "password", password);
    return true;
}

static void join_limits(xmlNode *accounts, xmlNode *rows) {
    KBNCTL_EACH_CHILD (account, accounts) {
        KBN_AUTO_BUFFER brokers = {0};
        KBN_AUTO_BUFFER metrics = {0};
        KBNCTL_EACH_CHILD (limit, account) {
            kbn_buffer *list = xmlStrEqual(limit->name, BAD_CAST "broker") ? &brokers : &metrics;
            const char *name = kbn_element_get(limit, "name");
            kbn_buffer_add_text(list, list->size ? "," : "");
            kbn_buffer_add_csv(list, name ? name : "");
        }
        xmlNode *row = kbn_element_copy(rows, account);
        kbn_set_text(row, "brokers", brokers.data);
        kbn_set_text(row, "metrics", metrics.data);
    }
}

static int print_new_token(const kbnctl *ctl, const kbn_api_request *request) {
    if (ctl->format != KBNCTL_TABLE)
        return kbnctl_show(ctl, *request, &(kbnctl_table){0}, kbnctl_as_one_row);
    kbn_error err;
    KBN_AUTO_DOCUMENT *token = kbn_api_document(&ctl->api, request, &err);
    const char *secret = token ? kbn_element_get(token, "secret") : NULL;
    if (token && !secret)
        kbn_error_set(&err, KBN_FAULT_INVALID, "the answer holds no token; check the URL");
    if (!secret)
        return kbnctl_fail(ctl, &err);
    puts(secret);
    return KBN_EXIT_OK;
}

static int create(const kbnctl *ctl, const account_kind *kind, const account_options *given) {
    if (!given->role || kbn_word_find(kbn_role_names, KBN_ROLE_COUNT, given->role) == KBN_ROLE_COUNT)
        return kbn_usage_error(kind->name, "give --role: admin, operator, viewer or broker");
    KBN_AUTO_BUFFER form = {0};
    kbn_form_add(&form, "name", kbnctl_argument(ctl, 1));
    kbn_form_add(&form, "role", given->role);
    kbn_error err;
    if (!add_list(&form, "brokers", &given->brokers, &err) ||
        !add_list(&form, "metrics", &given->metrics, &err) ||
        (kind->has_password && !add_password(&form, given->password_file, &err)))
        return kbn_usage_error(kind->name, "%s", err.text);
    kbn_api_request request = {.path = kind->path, .form = form.data};
    return kind->has_password ? kbnctl_call(ctl, &request) : print_new_token(ctl, &request);
}

static int set_password(const kbnctl *ctl, const account_options *given) {
    KBN_AUTO_BUFFER form = {0};
    kbn_form_add(&form, "name", kbnctl_argument(ctl, 1));
    kbn_error err;
    if (!add_password(&form, given->password_file, &err))
        return kbn_usage_error(ctl->command, "%s", err.text);
    return kbnctl_call(ctl, &(kbn_api_request){.path = "/api/v1/users/password", .form = form.data});
}

static int act(const kbnctl *ctl, const account_kind *kind, const account_options *given) {
    const char *verb = kbnctl_argument(ctl, 0), *name = kbnctl_argument(ctl, 1);
    if (name && kbn_text_equal(verb, "create"))
        return create(ctl, kind, given);
    if (given->role || given->brokers.count || given->metrics.count)
        return kbn_usage_error(kind->name, "--role, --brokers and --metrics go with \"create NAME\"");
    if (!name && (!verb || strcmp(verb, "list") == 0))
        return kbnctl_show(ctl, (kbn_api_request){.path = kind->path},
                           &(kbnctl_table){KBNCTL_COLUMNS(columns), .when_empty = "None yet."}, join_limits);
    if (name && kbn_text_equal(verb, "delete"))
        return kbnctl_delete(ctl, kind->path, "name", name);
    if (name && kind->has_password && kbn_text_equal(verb, "password"))
        return set_password(ctl, given);
    return kbn_usage_error(kind->name, "usage: %s %s", kind->name, kind->synopsis);
}

static int run(kbnctl *ctl, const account_kind *kind, int argc, char **argv) {
    account_options given = {0};
    const kbn_option options[] = {
        {"role", "ROLE", "admin, operator, viewer or broker", .value = &given.role},
        {"brokers", "A,B", "limits it to these brokers (default: all)", .values = &given.brokers},
        {"metrics", "A,B", "limits a viewer to these metrics (default: all)", .values = &given.metrics},
        {"password-file", "FILE", "holds the password (default: ask, or read standard input)",
         .value = &given.password_file},
    };
    kbn_command_line line = {.name = kind->name,
                             .synopsis = kind->synopsis,
                             .about = kind->about,
                             .options = options,
                             .option_count = KBN_COUNT(options) - !kind->has_password,
                             .most_arguments = 2};
    int exit_code = kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS, line, argc, argv)
                        ? act(ctl, kind, &given)
                        : ctl->exit_code;
    kbn_strings_free(&given.brokers);
    kbn_strings_free(&given.metrics);
    return exit_code;
}

int kbnctl_token(kbnctl *ctl, int argc, char **argv) {
    static const account_kind kind = {
        .name = "kbnctl token",
        .synopsis = "list | create NAME --role ROLE | delete NAME",
        .about = "Manages the tokens of programs. A new token is printed once, alone on a line.",
        .path = "/api/v1/tokens",
        .has_password = false};
    return run(ctl, &kind, argc, argv);
}

int kbnctl_user(kbnctl *ctl, int argc, char **argv) {
    static const account_kind kind = {.name = "kbnctl user",
                                      .synopsis =
                                          "list | create NAME --role ROLE | password NAME | delete NAME",
                                      .about = "Manages the people who sign in to the portal.",
                                      .path = "/api/v1/users",
                                      .has_password = true};
    return run(ctl, &kind, argc, argv);
}
