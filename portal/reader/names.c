#include "names.h"

#include <string.h>
#include <strings.h>

#include "kbn/base/text.h"
#include "routes.h"
#include "rules.h"
#include "uncut.h"

/* Measuring the distance to this many names takes a few milliseconds. */
enum { MAX_NAMES_MEASURED = 5000 };

typedef struct {
    const char *typed;
    kbn_suggestion nearest; /* Its word is `typed` without the blanks at its ends. */
    const char *exact, *trimmed, *folded;
    bool folded_is_ambiguous;
    size_t measured;
} match;

static void offer(match *found, const char *known) {
    if (!known)
        return;
    if (strcmp(known, found->typed) == 0) {
        found->exact = known;
    } else if (strcmp(known, found->nearest.word) == 0) {
        found->trimmed = known;
    } else if (strcasecmp(known, found->nearest.word) == 0) {
        found->folded_is_ambiguous |= found->folded && strcmp(found->folded, known) != 0;
        found->folded = known;
    }
    if (!found->exact && found->measured++ < MAX_NAMES_MEASURED)
        kbn_suggestion_offer(&found->nearest, known);
}

static void offer_links(const kbn_visible_broker *broker, kbn_name_kind kind, match *found) {
    KBN_EACH_LINK (link, broker) {
        const kbn_link_key *key = kbn_visible_link_key(link);
        if (kind == KBN_NAME_OF_LINK)
            offer(found, key->name);
        else if (kind == KBN_NAME_OF_FAR_END || key->kind == KBN_KIND_BROKER)
            offer(found, key->to);
    }
}

static void offer_destinations(const kbn_reader *reader, const char *from, match *found) {
    KBN_AUTO(kbn_visible_routes_free) kbn_visible_routes routes = kbn_reader_routes_from(reader, from);
    KBN_EACH (route, routes)
        offer(found, route->to);
}

static void offer_all(const kbn_reader *reader, kbn_name_kind kind, match *found) {
    if (kind == KBN_NAME_OF_RULE) {
        const kbn_visible_rule *named = kbn_reader_find_rule(reader, found->typed, NULL);
        offer(found, named ? kbn_reader_rule_facts(reader, named).name : NULL);
        KBN_EACH_RULE (rule, reader)
            offer(found, kbn_reader_rule_facts(reader, rule).name);
        return;
    }
    KBN_EACH_BROKER (broker, reader)
        offer(found, kind == KBN_NAME_OF_LINK ? NULL : kbn_visible_broker_name(broker));
    KBN_EACH_BROKER (broker, reader) {
        if (kind == KBN_NAME_OF_BROKER || found->exact)
            return;
        offer_links(broker, kind, found);
        if (kind != KBN_NAME_OF_LINK && !kbn_sees_all_brokers(reader->grant))
            offer_destinations(reader, kbn_visible_broker_name(broker), found);
    }
}

const char *kbn_reader_match_name(const kbn_reader *reader, kbn_name_kind kind, const char *typed,
                                  kbn_error *err) {
    static const char *const nouns[] = {[KBN_NAME_OF_BROKER] = "broker",
                                        [KBN_NAME_OF_DESTINATION] = "broker",
                                        [KBN_NAME_OF_FAR_END] = "broker or client",
                                        [KBN_NAME_OF_LINK] = "link called",
                                        [KBN_NAME_OF_RULE] = "rule"};
    const kbn_visible_broker *broker =
        kind <= KBN_NAME_OF_FAR_END ? kbn_reader_find_broker(reader, typed, NULL) : NULL;
    if (broker)
        return kbn_visible_broker_name(broker);
    KBN_AUTO_FREE char *copy = kbn_strdup(typed);
    match found = {.typed = typed, .nearest = {.word = kbn_text_trim(copy)}};
    offer_all(reader, kind, &found);
    if (found.exact || found.trimmed)
        return found.exact ? found.exact : found.trimmed;
    if (found.folded && !found.folded_is_ambiguous)
        return found.folded;
    if (found.nearest.best)
        kbn_error_set(err, KBN_FAULT_MISSING, "there is no %s \"%.130s\"; did you mean \"%s\"?", nouns[kind],
                      typed, found.nearest.best);
    else
        kbn_error_set(err, KBN_FAULT_MISSING, "there is no %s \"%.130s\"", nouns[kind], typed);
    return NULL;
}
