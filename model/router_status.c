#include "kbn/model/router_status.h"

#include <libxml/parser.h>
#include <string.h>

#include "kbn/base/text.h"

const kbn_counter_info kbn_router_counters[KBN_ROUTER_COUNTER_COUNT] = {
    {"accepted", .help = "Messages taken from this site's broker for other sites."},
    {"delivered", .help = "Messages from other sites that this site's broker took."},
    {"duplicates", .help = "Messages that arrived again, and were not delivered again."},
    {"expired", .help = "Messages whose expiry interval, or their flow's max_age, ended on the way."},
    {"overflowed", "Messages dropped because the log was full.", .trouble = true},
    {"refused", "Messages set aside because a broker or a limit refused them.", .trouble = true},
    {"malformed", "Frames dropped because they could not be read.", .trouble = true},
    {"echoes", "Messages that came back by another path, such as a leftover bridge.", .trouble = true},
    {"broker_down", "1 while the router has no connection to its own broker.", true, true},
    {"unreachable", "Sites that have messages waiting and do not answer.", true, true},
    {"log_bytes", "Bytes in the log that some site has not acknowledged.", .gauge = true},
    {"log_limit_bytes", "Bytes that the log may hold.", .gauge = true},
    {"retained", "Retained values and deletions that the router keeps.", .gauge = true},
    {"failures", "Times that the log could not be written, or a subscription was refused.", .trouble = true},
    {"matched", .help = "Messages published for this site's subscriptions."},
    {"screened", .help = "This site's messages that were tried on other sites' filters."},
    {"withheld", .help = "Those of the screened messages that no other site wanted."},
    {"channelled", .help = "Messages for subscribers that took a channel in place of the routes."},
    {"routes_cost", .help = "What messages for subscribers would have cost on the routes, in kB times ms."},
    {"trees_cost", .help = "What messages for subscribers did cost, in kB times ms."},
    {"stopped_queries", "Subscriptions whose query has passed a bound, and stands still.", true, true},
    {"damaged", "Times that the log or the journal was found damaged, deleted or restored.", .trouble = true},
    {"missed", "Times that the broker dropped messages for the router, or lost its session.",
     .trouble = true},
    {"misconfigured", "1 while the broker's settings or ACL keep the router from a promise.", true, true},
    {"duplicate_site", "1 while another router runs under this site's name.", true, true},
    {"disk_failing", "1 while the router cannot write to its disk.", true, true},
    {"retained_incomplete", "1 while the router lacks some of the retained values.", true, true},
    {"denied", "Messages and packets dropped because this site's mesh file does not allow them.",
     .trouble = true},
    {"withdrawn",
     .help = "Messages for this site that a mesh file on their way did not allow, or no longer did."},
    {"single_paths", "Sites that a redundant flow leads to, and that have only one path now.", true, true},
    {"rejected",
     .help = "Connections to router_port that were dropped: strangers, slow handshakes and bad frames."},
};

const kbn_counter_info kbn_hop_counters[KBN_HOP_COUNTER_COUNT] = {
    {"forwarded", .help = "Messages sent over the link, those in transit too."},
    {"report_bytes", .help = "IP bytes of the calls to aggregators that count for the link, both ways."},
    {"queued", "This site's unacknowledged messages for the site at the far end.", .gauge = true},
    {"resent", .help = "This site's messages that were sent again over the link."},
    {"dropped", .help = "Messages in transit that the link could not take. Their origin resends them."},
    {"message_bytes", .help = "Bytes of frames with messages, with an estimate of TCP's headers and acks."},
    {"routing_bytes", .help = "The same for frames with only acks and adverts."},
    {"heartbeat_bytes", .help = "The same for heartbeats, link acks and probes of size."},
    {"saturated", "1 while the link is given more than it can carry.", .gauge = true},
    {"full_kbps", "The link's capacity before compression, while its load would not fit; otherwise 0.",
     .gauge = true},
    {"offered_kbps", "What the link carries, and what routes keep off it because it is full.", .gauge = true},
};

const kbn_counter_info kbn_flow_counters[KBN_FLOW_COUNTER_COUNT] = {
    {"sent", .help = "Messages that the flow has taken from this site's broker."},
    {"sent_bytes", .help = "Bytes of payload in those messages."},
    {"received", .help = "Messages that the flow has brought to this site."},
    {"received_bytes", .help = "Bytes of payload in those messages."},
    {"too_old",
     .help = "Messages for this site that were dropped because they had passed the flow's max_age."},
};

const char *const kbn_hop_state_names[KBN_HOP_STATE_COUNT] = {"up", "down", "standby"};

/* Returns how much of a cause is kept, which never ends inside a character. */
static size_t cause_length(const char *cause) {
    size_t length = strnlen(cause, KBN_MAX_CAUSE_BYTES);
    while (length && ((uint8_t)cause[length] & 0xc0) == 0x80)
        length--;
    return length;
}

void kbn_router_status_describe(const kbn_router_status *status, xmlNode *element) {
    kbn_set_text(element, "broker", status->broker);
    kbn_set_integer(element, "interval_ms", status->interval_ms);
    kbn_set_text(element, "mesh", status->mesh);
    kbn_set_text(element, "ontology", status->ontology);
    kbn_set_flag(element, "watch_only", status->watch_only);
    if (status->started_ms > 0)
        kbn_set_integer(element, "started_ms", status->started_ms);
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++)
        kbn_set_integer(element, kbn_router_counters[i].name, status->counters[i]);
    kbn_element_lists(element, "link flow trouble");
    KBN_EACH (hop, status->links) {
        xmlNode *link = kbn_element_add(element, "link");
        kbn_set_text(link, "to", hop->to);
        kbn_set_text(link, "name", hop->name);
        kbn_set_text(link, "state", kbn_hop_state_names[hop->state]);
        kbn_set_text(link, "url", hop->url);
        for (size_t i = 0; i < KBN_HOP_COUNTER_COUNT; i++)
            kbn_set_integer(link, kbn_hop_counters[i].name, hop->counters[i]);
    }
    KBN_EACH (carried, status->flows) {
        xmlNode *flow = kbn_element_add(element, "flow");
        kbn_set_text(flow, "name", carried->name);
        for (size_t i = 0; i < KBN_FLOW_COUNTER_COUNT; i++)
            kbn_set_integer(flow, kbn_flow_counters[i].name, carried->counters[i]);
    }
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++) {
        if (!kbn_router_counters[i].trouble || !status->causes[i])
            continue;
        KBN_AUTO_FREE char *cause = kbn_strndup(status->causes[i], cause_length(status->causes[i]));
        kbn_text_make_plain(cause);
        xmlNode *trouble = kbn_element_add(element, "trouble");
        kbn_set_text(trouble, "name", kbn_router_counters[i].name);
        kbn_set_text(trouble, "cause", cause);
    }
    kbn_whereabouts_describe(&status->whereabouts, element);
}

void kbn_router_status_write(const kbn_router_status *status, kbn_buffer *out) {
    KBN_AUTO_DOCUMENT *root = kbn_document_new("router");
    kbn_set_integer(root, "version", KBN_ROUTER_STATUS_VERSION);
    kbn_router_status_describe(status, root);
    kbn_document_write_xml(root, out);
}

static bool read_number(const xmlNode *element, const char *name, int64_t least, int64_t *value,
                        kbn_error *err) {
    const char *text = kbn_element_get(element, name);
    return !text || kbn_parse_integer(text, least, KBN_MILLI_LIMIT / 1000 - 1, value, err) ||
           kbn_fail_within(err, "%s", name);
}

static bool read_counters(const xmlNode *element, const kbn_counter_info *table, size_t count,
                          int64_t *values, kbn_error *err) {
    for (size_t i = 0; i < count; i++)
        if (!read_number(element, table[i].name, 0, &values[i], err))
            return false;
    return true;
}

static bool read_name(const xmlNode *element, const char *attribute, kbn_arena *arena, const char **name,
                      kbn_error *err) {
    *name = kbn_arena_strdup(arena, kbn_element_get(element, attribute));
    return kbn_name_check(*name ? *name : "", err) || kbn_fail_within(err, "%s", attribute);
}

static const char *read_note(const xmlNode *element, const char *attribute, kbn_arena *arena) {
    const char *text = kbn_element_get(element, attribute);
    char *note = text ? kbn_arena_strndup(arena, text, strnlen(text, KBN_MAX_NOTE)) : NULL;
    if (note)
        kbn_text_make_plain(note);
    return note;
}

static bool read_link(const xmlNode *element, kbn_router_status *status, kbn_error *err) {
    if (status->links.count == KBN_MAX_ROUTER_LINKS)
        return kbn_fail_as(err, KBN_FAULT_TOO_LARGE, "a router may have at most %d links",
                           KBN_MAX_ROUTER_LINKS);
    const char *state = kbn_element_get(element, "state");
    kbn_hop_status hop = {.url = read_note(element, "url", &status->arena),
                          .state = (kbn_hop_state)kbn_word_find(kbn_hop_state_names, KBN_HOP_STATE_COUNT,
                                                                state ? state : "up")};
    if (hop.state == KBN_HOP_STATE_COUNT)
        return kbn_fail(err, "state: write up, down or standby");
    if (!read_name(element, "to", &status->arena, &hop.to, err) ||
        (kbn_element_get(element, "name") && !read_name(element, "name", &status->arena, &hop.name, err)) ||
        !read_counters(element, kbn_hop_counters, KBN_HOP_COUNTER_COUNT, hop.counters, err))
        return false;
    KBN_EACH (other, status->links)
        if (kbn_text_equal(other->to, hop.to) && kbn_text_equal(other->name, hop.name))
            return kbn_fail(err, "the link to \"%s\" is listed twice", hop.to);
    KBN_APPEND(status->links, hop);
    return true;
}

static bool read_flow(const xmlNode *element, kbn_router_status *status, kbn_error *err) {
    if (status->flows.count == KBN_MAX_ROUTER_FLOWS)
        return kbn_fail_as(err, KBN_FAULT_TOO_LARGE, "a router may report at most %d flows",
                           KBN_MAX_ROUTER_FLOWS);
    kbn_flow_status flow = {.name = read_note(element, "name", &status->arena)};
    if (!flow.name || !*flow.name)
        return kbn_fail(err, "a <flow> needs a name");
    if (!read_counters(element, kbn_flow_counters, KBN_FLOW_COUNTER_COUNT, flow.counters, err))
        return false;
    KBN_EACH (other, status->flows)
        if (strcmp(other->name, flow.name) == 0)
            return kbn_fail(err, "the flow \"%s\" is listed twice", flow.name);
    KBN_APPEND(status->flows, flow);
    return true;
}

static const char *copy_cause(const char *text, kbn_arena *arena) {
    if (!text || !*text)
        return NULL;
    char *cause = kbn_arena_strndup(arena, text, cause_length(text));
    kbn_text_make_plain(cause);
    return cause;
}

/* A trouble that this release does not know is ignored, as its counter is. */
static void read_trouble(const xmlNode *element, kbn_router_status *status) {
    const char *name = kbn_element_get(element, "name");
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++)
        if (kbn_router_counters[i].trouble && kbn_text_equal(name, kbn_router_counters[i].name))
            status->causes[i] = copy_cause(kbn_element_get(element, "cause"), &status->arena);
}

/* The attribute "problem" is a sender's latest error of any kind. It is known to be a trouble's cause only if
 * there is no other trouble. */
static void read_problem(const char *problem, kbn_router_status *status) {
    size_t troubles = 0;
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++)
        troubles += kbn_router_counters[i].trouble && status->counters[i];
    KBN_AUTO_FREE char *cause =
        kbn_format("%s%s", troubles > 1 ? "its latest error of any kind was: " : "", problem);
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++)
        if (kbn_router_counters[i].trouble && status->counters[i])
            status->causes[i] = copy_cause(cause, &status->arena);
}

static bool is_element(const xmlNode *node, const char *name) {
    return node->type == XML_ELEMENT_NODE && xmlStrEqual(node->name, BAD_CAST name);
}

static bool read_router(const xmlNode *root, kbn_router_status *status, kbn_error *err) {
    int64_t version = KBN_ROUTER_STATUS_VERSION;
    status->interval_ms = 5000;
    status->mesh = read_note(root, "mesh", &status->arena);
    status->ontology = read_note(root, "ontology", &status->arena);
    status->watch_only = kbn_text_equal(kbn_element_get(root, "watch_only"), "true");
    if (!read_number(root, "version", 1, &version, err))
        return false;
    if (version != KBN_ROUTER_STATUS_VERSION)
        return kbn_fail(err, "version: this release reads only version %d", KBN_ROUTER_STATUS_VERSION);
    if (!read_name(root, "broker", &status->arena, &status->broker, err) ||
        !read_number(root, "interval_ms", 1, &status->interval_ms, err) ||
        !read_number(root, "started_ms", 0, &status->started_ms, err) ||
        !read_counters(root, kbn_router_counters, KBN_ROUTER_COUNTER_COUNT, status->counters, err))
        return false;
    const char *problem = kbn_element_get(root, "problem");
    if (problem && *problem)
        read_problem(problem, status);
    for (const xmlNode *child = root->children; child; child = child->next) {
        if (is_element(child, "trouble"))
            read_trouble(child, status);
        else if ((is_element(child, "link") && !read_link(child, status, err)) ||
                 (is_element(child, "flow") && !read_flow(child, status, err)) ||
                 !kbn_whereabouts_read(child, &status->whereabouts, &status->arena, err))
            return kbn_fail_within(err, "line %d", child->line);
    }
    return true;
}

/* libxml2 would expand a DOCTYPE's entities, and compares each attribute of a tag with all before it. */
static bool is_cheap_to_parse(const char *xml, size_t size) {
    enum { MOST_ATTRIBUTES = 1000 };
    size_t attributes = 0;
    for (size_t i = 0; i < size && attributes <= MOST_ATTRIBUTES; i++)
        attributes = xml[i] == '<' ? 0 : attributes + (xml[i] == '=');
    return attributes <= MOST_ATTRIBUTES && !memchr(xml, '\0', size) && !memmem(xml, size, "<!DOCTYPE", 9);
}

bool kbn_router_status_parse(const char *xml, size_t size, kbn_router_status *status, kbn_error *err) {
    *status = (kbn_router_status){0};
    if (size > KBN_MAX_ROUTER_STATUS_BYTES)
        return kbn_fail_as(err, KBN_FAULT_TOO_LARGE, "a router's status may have at most 1 MiB");
    int options = XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING | XML_PARSE_IGNORE_ENC;
    xmlDoc *document =
        size && is_cheap_to_parse(xml, size) ? xmlReadMemory(xml, (int)size, NULL, "UTF-8", options) : NULL;
    const xmlNode *root = xmlDocGetRootElement(document);
    bool good = root && xmlStrEqual(root->name, BAD_CAST "router")
                    ? read_router(root, status, err)
                    : kbn_fail(err, "send one well-formed <router> element in UTF-8, without a DOCTYPE");
    xmlFreeDoc(document);
    return good;
}

void kbn_router_status_free(kbn_router_status *status) {
    free(status->links.items);
    free(status->flows.items);
    kbn_whereabouts_free(&status->whereabouts);
    kbn_arena_free(&status->arena);
    *status = (kbn_router_status){0};
}
