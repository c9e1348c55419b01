#include "hops.h"

#include <string.h>
#include <strings.h>

#include "kbn/base/clock.h"
#include "kbn/base/text.h"
#include "kbn/model/topic.h"

typedef enum { OUT, IN, DIRECTION_COUNT } direction;

typedef struct {
    const kbn_mosquitto_option *option;
    bool goes[DIRECTION_COUNT];
    kbn_remap remaps[DIRECTION_COUNT];
    bool qos_0;
} topic_line;
typedef KBN_ARRAY(topic_line) topic_lines;

/* Quotes keep a blank in a pattern. Anywhere else they are part of the topic, except for "". */
static const char *take_pattern(char **rest) {
    char *start = *rest, *end = *start == '"' ? strchr(start + 1, '"') : NULL;
    if (!end || start + strcspn(start, " \t") > end)
        return kbn_mosquitto_take_word(rest);
    *end = '\0';
    *rest = end + 1;
    return start + 1;
}

static bool check_side(const char *prefix, const char *filter, kbn_error *err) {
    if (strpbrk(prefix, "+#"))
        return kbn_fail(err, "a prefix cannot have a wildcard");
    if (!*filter)
        return kbn_fail(err, "an empty pattern needs both prefixes");
    return kbn_topic_filter_check(filter, err);
}

/* Reads the option: topic PATTERN [out|in|both [QOS [LOCAL_PREFIX [REMOTE_PREFIX]]]] */
static bool read_line(const kbn_mosquitto_option *option, kbn_arena *arena, topic_line *line,
                      kbn_error *err) {
    enum { PATTERN, WAY, QOS, LOCAL, REMOTE, WORD_COUNT };
    char *rest = kbn_arena_strdup(arena, option->value);
    const char *words[WORD_COUNT] = {take_pattern(&rest), "out", "0", "", ""};
    for (size_t i = WAY; i < WORD_COUNT; i++) {
        const char *word = kbn_mosquitto_take_word(&rest);
        if (!*word || *word == '#')
            break;
        words[i] = word;
    }
    for (size_t i = 0; i < WORD_COUNT; i++)
        if (strcmp(words[i], "\"\"") == 0)
            words[i] = "";
    /* Mosquitto reads any word that is no number as 0. */
    long qos = strtol(words[QOS], NULL, 10);
    bool both = strcasecmp(words[WAY], "both") == 0;
    *line = (topic_line){.option = option,
                         .goes = {[OUT] = both || strcasecmp(words[WAY], "out") == 0,
                                  [IN] = both || strcasecmp(words[WAY], "in") == 0},
                         .qos_0 = qos == 0};
    if (!line->goes[OUT] && !line->goes[IN])
        return kbn_fail(err, "the direction is in, out or both");
    if (qos < 0 || qos > 2)
        return kbn_fail(err, "the QoS is 0, 1 or 2");
    for (direction way = OUT; way < DIRECTION_COUNT; way++) {
        const char *strip = words[way == OUT ? LOCAL : REMOTE], *add = words[way == OUT ? REMOTE : LOCAL];
        KBN_AUTO_FREE char *filter = kbn_format("%s%s", strip, words[PATTERN]);
        if (!check_side(strip, filter, err))
            return false;
        line->remaps[way] =
            (kbn_remap){.filter = kbn_arena_strdup(arena, filter), .strip = strip, .add = add};
    }
    return true;
}

static bool read_lines(const kbn_mosquitto_bridge *bridge, kbn_arena *arena, topic_lines *lines,
                       kbn_remarks *remarks, kbn_error *err) {
    for (size_t i = 0; i < bridge->option_count; i++) {
        const kbn_mosquitto_option *option = &bridge->options[i];
        topic_line line;
        if (strcmp(option->key, "topic") != 0)
            continue;
        if (lines->count == KBN_MAX_BRIDGE_TOPICS)
            return kbn_fail(err, "%s:%d: the bridge has more topics than the limit of %d", option->file,
                            option->line, KBN_MAX_BRIDGE_TOPICS);
        if (!read_line(option, arena, &line, err))
            return kbn_fail_within(err, "%s:%d: topic %.100s", option->file, option->line, option->value);
        if (strpbrk(line.remaps[OUT].filter, "\"'") || strpbrk(line.remaps[IN].filter, "\"'"))
            kbn_findings_add(&remarks->notes, option,
                             "Mosquitto takes these quotes for a part of the topic, and so do the flows");
        KBN_APPEND(*lines, line);
    }
    if (!lines->count)
        kbn_findings_add(&remarks->notes, bridge->options,
                         "the bridge has no topic line, so it gives no flow");
    return true;
}

static bool is_on(const kbn_connection *connection, const char *key, bool otherwise) {
    return kbn_mosquitto_is_on(kbn_mosquitto_find(connection->bridge, key), otherwise);
}

static bool speaks_mqtt_5(const kbn_connection *connection) {
    return kbn_mosquitto_says(kbn_mosquitto_find(connection->bridge, "bridge_protocol_version"), "mqttv50");
}

/* A session that lasts for longer than a year counts as one that never ends. */
static int64_t as_queue_ms(int64_t seconds) {
    return seconds < 0 || seconds > INT64_C(365) * 86400 ? KBN_NEVER : seconds * 1000;
}

/* Reads a number of hours, days, weeks, months or years. */
static int64_t expiration_ms(const kbn_mosquitto_option *option) {
    static const char units[] = "hdwmy";
    static const int64_t hours[] = {1, 24, 168, 720, 8760};
    char *end = NULL;
    int64_t count = option ? strtoll(option->value, &end, 10) : 0;
    const char *unit = count > 0 && count <= UINT16_MAX && *end ? strchr(units, *end) : NULL;
    return unit ? as_queue_ms(count * hours[unit - units] * 3600) : KBN_NEVER;
}

/* Returns for how long the sender keeps the bridge's session while the bridge is down. */
static int64_t session_ms(const kbn_connection *connection, direction way) {
    bool clean = is_on(connection, "cleansession", false);
    if (way == OUT)
        return is_on(connection, "local_cleansession", clean) ? 0 : KBN_NEVER;
    if (clean)
        return 0;
    if (!speaks_mqtt_5(connection))
        return expiration_ms(connection->far->persistent_client_expiration);
    const kbn_mosquitto_option *expiry =
        kbn_mosquitto_find(connection->bridge, "bridge_session_expiry_interval");
    return expiry ? as_queue_ms(strtoll(expiry->value, NULL, 10)) : 0;
}

/* Leaves only the lines that go this way, and that a flow can take at the sender. */
static topic_lines select_lines(const topic_lines *lines, direction way, kbn_remarks *remarks) {
    topic_lines selected = {0};
    KBN_EACH (line, *lines) {
        const char *filter = line->remaps[way].filter;
        if (line->goes[way] && kbn_topic_is_local(filter))
            kbn_findings_add(
                &remarks->problems, line->option,
                "%.200s is left out, because topics under $ and kbn/ stay at their site; keep a bridge "
                "for this line alone",
                filter);
        else if (line->goes[way])
            KBN_APPEND(selected, *line);
    }
    return selected;
}

/* Returns the last line that subscribes to this line's filter or unsubscribes from it. */
static const topic_line *last_word_on(const topic_line *line, const topic_lines *lines, direction way,
                                      bool unsubscribes) {
    for (size_t i = lines->count; i--;) {
        const topic_line *other = &lines->items[i];
        if ((other->goes[way] || unsubscribes) &&
            strcmp(other->remaps[way].filter, line->remaps[way].filter) == 0)
            return other;
    }
    return line;
}

static topic_lines find_subscriptions(const kbn_connection *connection, const topic_lines *lines,
                                      const topic_lines *selected, direction way, kbn_remarks *remarks) {
    bool unsubscribes = way == IN && is_on(connection, "bridge_attempt_unsubscribe", true);
    topic_lines subscriptions = {0};
    KBN_EACH (line, *selected) {
        const topic_line *last = last_word_on(line, lines, way, unsubscribes);
        if (last->option == line->option)
            KBN_APPEND(subscriptions, *line);
        else if (!last->goes[way])
            kbn_findings_add(
                &remarks->notes, line->option,
                "this line subscribes to nothing, because the \"out\" on line %d unsubscribes from the "
                "same filter; the flows do the same",
                last->option->line);
    }
    return subscriptions;
}

/* Adds the rule for those of the subscription's messages that `renaming` takes. */
static void add_rule(kbn_bridge_hop *hop, kbn_bridge_hop_rule rule, const kbn_remap *renaming,
                     kbn_remap_space *space, kbn_remarks *remarks) {
    kbn_remap unclaimed = rule.remap;
    if (!kbn_remap_compose(space, &unclaimed, renaming, &rule.remap))
        return;
    const char *image = kbn_remap_image(space, &rule.remap);
    if (kbn_topic_is_local(image))
        kbn_findings_add(
            &remarks->problems, rule.renamer ? rule.renamer : rule.subscriber,
            "%.200s is left out, because no flow delivers under $ or kbn/; keep a bridge for this "
            "line alone",
            image);
    else
        KBN_APPEND(hop->rules, rule);
}

/* Shares a subscription's messages out among the lines that rename them. */
static void add_rules(kbn_bridge_hop *hop, kbn_bridge_hop_rule rest, const topic_lines *lines, direction way,
                      kbn_remap_space *space, kbn_remarks *remarks) {
    KBN_EACH (line, *lines) {
        const kbn_remap *renaming = &line->remaps[way];
        if ((!*renaming->strip && !*renaming->add) || kbn_remap_space_is_spent(space))
            continue;
        rest.renamer = line->option;
        add_rule(hop, rest, renaming, space, remarks);
        kbn_remap parent = {.filter = kbn_remap_parent(space, renaming), .strip = "", .add = renaming->add};
        kbn_bridge_hop_rule bare = rest;
        bare.bare_prefix = true;
        if (parent.filter)
            add_rule(hop, bare, &parent, space, remarks);
        kbn_remap_exclude(space, &rest.remap, renaming->filter);
    }
    rest.renamer = NULL;
    kbn_remap unchanged = kbn_remap_of("#");
    add_rule(hop, rest, &unchanged, space, remarks);
}

/* Mosquitto sends one copy for each subscription to a client of MQTT 5. To the others it does so only with a
 * retained message, and no client can count on the copies of those, which also come again at each connection.
 */
static void check_copies(const kbn_bridge_hop *hop, const topic_lines *subscriptions, direction way,
                         kbn_remap_space *space, kbn_remarks *remarks) {
    bool repeats_all =
        speaks_mqtt_5(hop->connection) || kbn_mosquitto_is_on(hop->from->allow_duplicate_messages, false);
    KBN_EACH (line, *subscriptions)
        for (const topic_line *earlier = subscriptions->items; earlier < line; earlier++) {
            kbn_remap first = kbn_remap_of(earlier->remaps[way].filter);
            kbn_remap second = kbn_remap_of(line->remaps[way].filter);
            if (kbn_remap_space_is_spent(space) || !kbn_remap_overlaps(space, &first, &second))
                continue;
            if (repeats_all)
                kbn_findings_add(
                    &remarks->problems, line->option,
                    "the bridge sends twice what matches both this line and line %d, and a flow delivers "
                    "it once; make the lines' topics differ",
                    earlier->option->line);
            else
                kbn_findings_add(&remarks->notes, line->option,
                                 "the bridge repeats a retained message that matches both this line and line "
                                 "%d, and a flow delivers it once",
                                 earlier->option->line);
            break;
        }
}

static kbn_bridge_hop make_hop(const kbn_connection *connection, const topic_lines *lines, direction way,
                               kbn_remap_space *space, kbn_remarks *remarks) {
    kbn_bridge_hop hop = {.connection = connection,
                          .from = way == OUT ? connection->near : connection->far,
                          .to = way == OUT ? connection->far : connection->near,
                          .echoes = way == IN && !is_on(connection, "try_private", true) &&
                                    !speaks_mqtt_5(connection)};
    bool lazy =
        way == OUT && kbn_mosquitto_says(kbn_mosquitto_find(connection->bridge, "start_type"), "lazy");
    bool queues_qos_0 = lazy || kbn_mosquitto_is_on(hop.from->queue_qos0_messages, false);
    int64_t queue_ms = session_ms(connection, way);
    topic_lines selected = select_lines(lines, way, remarks);
    topic_lines subscriptions = find_subscriptions(connection, lines, &selected, way, remarks);
    KBN_EACH (line, subscriptions) {
        kbn_bridge_hop_rule all = {.remap = kbn_remap_of(line->remaps[way].filter),
                                   .subscriber = line->option,
                                   .queue_ms = line->qos_0 && !queues_qos_0 ? 0 : queue_ms};
        add_rules(&hop, all, &selected, way, space, remarks);
    }
    check_copies(&hop, &subscriptions, way, space, remarks);
    if (hop.echoes && hop.rules.count)
        kbn_findings_add(&remarks->notes, kbn_mosquitto_find(connection->bridge, "try_private"),
                         "with try_private false, incoming messages lose their retain flag until the bridge "
                         "connects again; a flow always keeps it");
    free(selected.items);
    free(subscriptions.items);
    return hop;
}

bool kbn_bridge_hops_add(kbn_bridge_hops *hops, const kbn_connection *connection, kbn_remap_space *space,
                         kbn_remarks *remarks, kbn_error *err) {
    topic_lines lines = {0};
    bool good = read_lines(connection->bridge, &space->arena, &lines, remarks, err);
    /* Each line is compared with each other, which is quick. */
    space->steps += lines.count * lines.count / 8;
    for (direction way = OUT; good && way < DIRECTION_COUNT && !kbn_remap_space_is_spent(space); way++)
        KBN_APPEND(*hops, make_hop(connection, &lines, way, space, remarks));
    free(lines.items);
    return good;
}

void kbn_bridge_hops_free(kbn_bridge_hops *hops) {
    KBN_EACH (hop, *hops)
        free(hop->rules.items);
    free(hops->items);
}
