#include "engine/snapshot.h"

#include "engine/alerting.h"

/* For each rule the findings have its failure or NULL, and then entries that each start with one of these. */
enum { END_OF_RULE, SELECTED, HOLDING, ENTRY_KIND_COUNT };

typedef struct {
    const kbn_engine *engine;
    xmlNode *root;
    kbn_table elements; /* of the targets that have alerts, by their address */
    kbn_buffer *out;
} snapshot;

/* An element's spare pointer leads to its broker or link. */
static void tie(snapshot *s, xmlNode *element, void *target, bool has_alerts) {
    element->psvi = target;
    if (has_alerts)
        kbn_table_put(&s->elements, &target, sizeof target, element);
}

static void tie_all(snapshot *s) {
    xmlNode *element = s->root->children;
    KBN_EACH (broker, s->engine->network.brokers) {
        if (!(*broker)->listed)
            continue;
        tie(s, element, *broker, (*broker)->alerts);
        xmlNode *child = element->children;
        KBN_EACH (link, (*broker)->links) {
            tie(s, child, *link, (*link)->alerts);
            child = child->next;
        }
        element = element->next;
    }
}

static kbn_target target_of(const snapshot *s, const xmlNode *element) {
    if (element->type != XML_ELEMENT_NODE || element == s->root)
        return (kbn_target){0};
    return element->parent == s->root ? (kbn_target){element->psvi, NULL}
                                      : (kbn_target){element->parent->psvi, element->psvi};
}

static void put_entry(snapshot *s, unsigned kind, kbn_target target) {
    kbn_link_key key = kbn_target_key(target);
    kbn_put_uint(s->out, kind);
    kbn_put_link_key(s->out, &key);
}

static void put_selected(snapshot *s, const kbn_rule *rule, xmlNode *node) {
    if (node->type == XML_NAMESPACE_DECL)
        return;
    xmlNode *element = node->type == XML_ATTRIBUTE_NODE ? node->parent : node;
    kbn_target target = target_of(s, element);
    KBN_AUTO_FREE char *summary =
        kbn_rule_summary(rule, &(kbn_subject){&s->engine->network, target.broker, target.link}, element);
    put_entry(s, SELECTED, target);
    kbn_put_string(s->out, summary);
}

static void put_holding(snapshot *s, const kbn_rule *rule) {
    KBN_TABLE_EACH (kbn_alert, alert, s->engine->alerts) {
        if (alert->rule != rule)
            continue;
        void *target = alert->link ? (void *)alert->link : alert->broker;
        xmlNode *element = target                       ? kbn_table_get(&s->elements, &target, sizeof target)
                           : rule->program->of_document ? (xmlNode *)s->root->doc
                                                        : s->root;
        xmlXPathObject *clear = kbn_xpath_evaluate(rule->spec.clear, element, NULL);
        if (!xmlXPathCastToBoolean(clear))
            put_entry(s, HOLDING, (kbn_target){alert->broker, alert->link});
        xmlXPathFreeObject(clear);
    }
}

static void run_rule(snapshot *s, const kbn_rule *rule) {
    kbn_error err;
    xmlNode *document = (xmlNode *)s->root->doc;
    xmlXPathObject *value = kbn_xpath_evaluate(rule->spec.when, document, &err);
    kbn_put_string(s->out, value ? NULL : err.text);
    if (!value)
        return;
    if (value->type == XPATH_BOOLEAN && value->boolval)
        put_selected(s, rule, document);
    for (int i = 0; i < KBN_MIN(xmlXPathNodeSetGetLength(value->nodesetval), KBN_MAX_ALERTS); i++)
        put_selected(s, rule, value->nodesetval->nodeTab[i]);
    xmlXPathFreeObject(value);
    if (rule->spec.clear)
        put_holding(s, rule);
    kbn_put_uint(s->out, END_OF_RULE);
}

void kbn_snapshot_run(const kbn_engine *engine, const kbn_rules *rules, int64_t wall_ms,
                      kbn_buffer *findings) {
    if (rules->count == 0)
        return;
    kbn_grant everything = {.role = KBN_ADMIN};
    kbn_lens lens = kbn_lens_make(&engine->network, &everything);
    KBN_AUTO_DOCUMENT *root = kbn_view_network(&lens, wall_ms);
    xmlXPathOrderDocElems(root->doc);
    snapshot s = {engine, root, .out = findings};
    tie_all(&s);
    KBN_EACH (rule, *rules)
        run_rule(&s, *rule);
    kbn_table_clear(&s.elements, NULL);
}

static void apply_rule(kbn_engine *engine, kbn_rule *rule, kbn_cursor *in, kbn_instant now) {
    kbn_table judged = {0};
    for (unsigned kind; (kind = kbn_get_below(in, ENTRY_KIND_COUNT)) != END_OF_RULE;) {
        kbn_link_key key = kbn_get_link_key(in);
        kbn_verdict verdict = {kind == SELECTED, true, .summary = kind == SELECTED ? kbn_get_text(in) : NULL};
        kbn_target target;
        if (!kbn_target_find(engine, &key, &target) || kbn_table_get(&judged, &target, sizeof target))
            continue;
        kbn_table_put(&judged, &target, sizeof target, rule);
        kbn_alerts_judge(engine, rule, target, verdict, now);
    }
    KBN_TABLE_EACH (kbn_alert, alert, engine->alerts) {
        kbn_target target = {alert->broker, alert->link};
        if (alert->rule == rule && !kbn_table_get(&judged, &target, sizeof target))
            kbn_alerts_judge(engine, rule, target, (kbn_verdict){0}, now);
    }
    kbn_table_clear(&judged, NULL);
}

void kbn_snapshot_apply(kbn_engine *engine, const kbn_rules *rules, kbn_cursor findings, kbn_instant now) {
    KBN_EACH (rule, *rules) {
        kbn_string_set(&(*rule)->failure, kbn_get_string(&findings));
        if (!(*rule)->failure && !findings.failed)
            apply_rule(engine, *rule, &findings, now);
    }
}
