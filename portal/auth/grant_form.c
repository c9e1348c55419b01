#include "grant_form.h"

#include "reader/network.h"
#include "typed.h"

enum { REFUSE, ALLOW, AS_WRITTEN };

static void add_once(kbn_strings *names, const char *name) {
    if (!kbn_strings_has(names, name))
        kbn_strings_add(names, name);
}

/* A name may hold commas, so a line is split only if it is no name as a whole. `kept` has the limits so far,
 * which need not have reported. */
static bool take_brokers(const kbn_reader *reader, const char *line, size_t unknown, const kbn_strings *kept,
                         kbn_strings *brokers, kbn_error *err) {
    if (unknown == AS_WRITTEN || kbn_strings_has(kept, line) || kbn_reader_find_broker(reader, line, NULL)) {
        add_once(brokers, line);
        return true;
    }
    KBN_AUTO(kbn_strings_free) kbn_strings typed = {0};
    kbn_split_typed_list(line, &typed);
    KBN_EACH (name, typed) {
        bool as_typed = unknown == ALLOW || kbn_strings_has(kept, *name);
        const char *meant = as_typed ? *name : kbn_reader_match_name(reader, KBN_NAME_OF_BROKER, *name, err);
        if (!meant)
            return kbn_fail_within(err, "brokers");
        add_once(brokers, meant);
    }
    return true;
}

bool kbn_read_grant(const kbn_request *request, kbn_account *account, kbn_error *err) {
    static const char *const choices[] = {[REFUSE] = "refuse", [ALLOW] = "allow"};
    const kbn_fields *form = &request->fields;
    size_t role = 0, unknown = AS_WRITTEN;
    if (!kbn_fields_require(form, "role", err) ||
        !kbn_fields_get_word(form, "role", kbn_role_names, KBN_ROLE_COUNT, &role, err) ||
        !kbn_fields_get_word(form, "unknown_brokers", choices, KBN_COUNT(choices), &unknown, err))
        return false;
    KBN_AUTO(kbn_grant_free) kbn_grant before = account->grant;
    kbn_grant *grant = &account->grant;
    *grant = (kbn_grant){.role = (kbn_role)role};
    KBN_AUTO(kbn_strings_free) kbn_strings brokers = {0};
    KBN_AUTO(kbn_strings_free) kbn_strings metrics = {0};
    kbn_fields_get_lines(form, "brokers", &brokers);
    kbn_fields_get_lines(form, "metrics", &metrics);
    KBN_EACH (line, brokers)
        if (!take_brokers(&request->reader, *line, unknown, &before.brokers, &grant->brokers, err))
            return false;
    KBN_EACH (line, metrics)
        kbn_split_typed_list(*line, &grant->metrics);
    /* An empty list sets no limit, which is the opposite of what someone who typed something wants. */
    if ((brokers.count && !grant->brokers.count) || (metrics.count && !grant->metrics.count))
        return kbn_fail(err, "%s: this names none; leave it empty for all",
                        grant->brokers.count || !brokers.count ? "metrics" : "brokers");
    return kbn_account_check(account, err);
}

char *kbn_grant_text(const kbn_grant *grant) {
    kbn_buffer text = {0};
    kbn_buffer_add_text(&text, kbn_role_names[grant->role]);
    const char *separator = " of ";
    const kbn_strings *const lists[] = {&grant->brokers, &grant->metrics};
    for (size_t i = 0; i < KBN_COUNT(lists); i++) {
        KBN_EACH (name, *lists[i]) {
            kbn_buffer_printf(&text, "%s%s", separator, *name);
            separator = ", ";
        }
    }
    return kbn_buffer_take(&text);
}
