/* kbnctl silence, drain and pin: an operator overrides the automatic behaviour for a limited time. */
#include <stdio.h>

#include "commands.h"
#include "kbn/base/clock.h"
#include "kbn/base/text.h"
#include "output.h"

#define PATH "/api/v1/overrides"
#define DEFAULT_DURATION "1h"

enum { FROM, TO, NEXT, NAME, RULE, ABOUT, SUBJECT_FIELDS };

/* The subject's fields come first, in the order above. */
static const kbnctl_column columns[] = {
    {"from", "FROM", KBNCTL_TEXT, true},       {"to", "TO", KBNCTL_TEXT, true},
    {"next", "NEXT", KBNCTL_TEXT, true},       {"name", "NAME", KBNCTL_TEXT, true},
    {"rule", "RULE", KBNCTL_TEXT, true},       {"about", "ABOUT", KBNCTL_TEXT, true},
    {"until", "ENDS IN", KBNCTL_AGE, false},   {"who", "BY", KBNCTL_TEXT, false},
    {"comment", "COMMENT", KBNCTL_TEXT, true},
};

typedef struct {
    const char *kind, *name, *synopsis, *about;
    size_t least_arguments, most_arguments;
    size_t own_options; /* The command takes so many of --name, --rule and --about. */
} override_kind;

typedef struct {
    const char *subject[SUBJECT_FIELDS];
    const char *duration, *comment;
    bool list, lift;
} override_options;

/* Returns a document with the active overrides of one kind, or NULL. */
static xmlNode *fetch(const kbnctl *ctl, const override_kind *kind, kbn_error *err) {
    KBN_AUTO_DOCUMENT *all = kbn_api_document(&ctl->api, &(kbn_api_request){.path = PATH}, err);
    if (!all)
        return NULL;
    xmlNode *chosen = kbn_document_new("overrides");
    kbn_element_lists(chosen, "override");
    KBNCTL_EACH_CHILD (override, all) {
        if (kbn_text_equal(kbn_element_get(override, "kind"), kind->kind))
            kbn_element_copy(chosen, override);
    }
    return chosen;
}

static int list(const kbnctl *ctl, const override_kind *kind) {
    kbn_error err;
    KBN_AUTO_DOCUMENT *overrides = fetch(ctl, kind, &err);
    if (!overrides)
        return kbnctl_fail(ctl, &err);
    kbnctl_print(ctl, overrides, &(kbnctl_table){KBNCTL_COLUMNS(columns), .when_empty = "None is active."});
    return KBN_EXIT_OK;
}

static bool has_subject(const xmlNode *override, const override_options *given) {
    for (size_t field = 0; field < SUBJECT_FIELDS; field++)
        if ((field != NEXT || given->subject[NEXT]) &&
            !kbn_text_equal(kbn_element_get(override, columns[field].attribute), given->subject[field]))
            return false;
    return true;
}

static int lift(const kbnctl *ctl, const override_kind *kind, const override_options *given) {
    kbn_error err;
    KBN_AUTO_DOCUMENT *overrides = fetch(ctl, kind, &err);
    if (!overrides)
        return kbnctl_fail(ctl, &err);
    KBNCTL_EACH_CHILD (override, overrides) {
        if (has_subject(override, given))
            return kbnctl_delete(ctl, PATH, "id", kbn_element_get(override, "id"));
    }
    kbn_error_set(&err, KBN_FAULT_MISSING, "there is no such %s; \"%s --list\" shows them", kind->kind,
                  kind->name);
    return kbnctl_fail(ctl, &err);
}

static int set(const kbnctl *ctl, const override_kind *kind, const override_options *given) {
    const char *duration = given->duration ? given->duration : DEFAULT_DURATION;
    int64_t duration_ms;
    kbn_error err;
    if (!kbn_parse_duration(duration, &duration_ms, &err))
        return kbn_usage_error(kind->name, "--for: %s", err.text);
    KBN_AUTO_BUFFER form = {0};
    kbn_form_add(&form, "kind", kind->kind);
    for (size_t field = 0; field < SUBJECT_FIELDS; field++)
        kbn_form_add(&form, columns[field].attribute, given->subject[field]);
    kbn_form_add(&form, "for", duration);
    kbn_form_add(&form, "comment", given->comment);
    int exit_code = kbnctl_call(ctl, &(kbn_api_request){.path = PATH, .form = form.data});
    if (exit_code == KBN_EXIT_OK && ctl->format == KBNCTL_TABLE)
        printf("The %s ends in %s, or sooner with --lift.\n", kind->kind, kbn_age_format(duration_ms).text);
    return exit_code;
}

static int run(kbnctl *ctl, const override_kind *kind, int argc, char **argv) {
    override_options given = {0};
    const kbn_option options[] = {
        {"for", "DURATION", "how long it lasts (default: " DEFAULT_DURATION ")", .value = &given.duration},
        {"comment", "TEXT", "why, for the others", .value = &given.comment},
        {"lift", NULL, "end it now", .flag = &given.lift},
        {"list", NULL, "list those that are active", .flag = &given.list},
        {"name", "NAME", "only this one of several parallel links", .value = &given.subject[NAME]},
        {"rule", "RULE", "only the alerts of this rule", .value = &given.subject[RULE]},
        {"about", "VALUE", "of a pattern's alerts, only the one about this", .value = &given.subject[ABOUT]},
    };
    kbn_command_line line = {.name = kind->name,
                             .synopsis = kind->synopsis,
                             .about = kind->about,
                             .options = options,
                             .option_count = KBN_COUNT(options) - 3 + kind->own_options,
                             .most_arguments = kind->most_arguments};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    for (size_t field = FROM; field <= NEXT; field++)
        given.subject[field] = kbnctl_argument(ctl, field);
    bool has_any = given.subject[FROM] || given.subject[RULE];
    if (given.list)
        return has_any || given.lift ? kbn_usage_error(kind->name, "--list stands alone") : list(ctl, kind);
    /* To lift a pin, its next hop need not be named. */
    size_t least = given.lift ? KBN_MIN(kind->least_arguments, NEXT) : kind->least_arguments;
    if (!has_any || ctl->arguments.count < least)
        return kbn_usage_error(kind->name, "too few arguments; usage: %s %s", kind->name, kind->synopsis);
    return given.lift ? lift(ctl, kind, &given) : set(ctl, kind, &given);
}

int kbnctl_silence(kbnctl *ctl, int argc, char **argv) {
    static const override_kind kind = {
        .kind = "silence",
        .name = "kbnctl silence",
        .synopsis = "[OPTIONS] [--rule RULE] [FROM [TO]]",
        .about = "Stops the notifications of a rule, a broker or a link. The alerts "
                 "still show, and still steer routes.",
        .most_arguments = 2,
        .own_options = 3};
    return run(ctl, &kind, argc, argv);
}

int kbnctl_drain(kbnctl *ctl, int argc, char **argv) {
    static const override_kind kind = {.kind = "drain",
                                       .name = "kbnctl drain",
                                       .synopsis = "[OPTIONS] FROM [TO]",
                                       .about =
                                           "Moves traffic off the link from FROM to TO, or transit off the "
                                           "broker FROM, where there is another path.",
                                       .least_arguments = 1,
                                       .most_arguments = 2,
                                       .own_options = 1};
    return run(ctl, &kind, argc, argv);
}

int kbnctl_pin(kbnctl *ctl, int argc, char **argv) {
    static const override_kind kind = {
        .kind = "pin",
        .name = "kbnctl pin",
        .synopsis = "[OPTIONS] FROM TO NEXT",
        .about = "Makes FROM send to TO through its neighbour NEXT, for as long as that reaches it.",
        .least_arguments = 3,
        .most_arguments = 3};
    return run(ctl, &kind, argc, argv);
}
