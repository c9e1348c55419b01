#include "engine/snapshot.h"

#include "engine/alerts.h"
#include "engine/rule_index.h"

/* For each rule the findings have its failure or NULL, and then entries that each start with one of these. */
enum { END_OF_RULE, SELECTED, HOLDING, ENTRY_KIND_COUNT };

typedef struct {
    const kbn_engine *engine;
    xmlNode *root;
    kbn_table elements; /* These are the elements of the targets that have alerts, by the target's address. */
    kbn_buffer *out;
} snapshot;

/* An element's spare pointer leads to its broker or link. */
static void bind_element(snapshot *s, xmlNode *element, void *target, bool has_alerts) {
    element->psvi = target;
    if (has_alerts)
        kbn_table_put(&s->elements, &target, sizeof target, element);
}

static void bind_elements(snapshot *s) {
    xmlNode *element = s->root->children;
    KBN_EACH (broker, s->engine->network.brokers) {
        if (!(*broker)->listed)
            continue;
        bind_element(s, element, *broker, (*broker)->alerts);
        xmlNode *child = element->children;
        KBN_EACH (link, (*broker)->links) {
            bind_element(s, child, *link, (*link)->alerts);
            child = child->next;
        }
        element = element->next;
    }
}

static kbn_target target_of(const snapshot *s, const xmlNode *element) {
    if (element->type != XML_ELEMENT_NODE || element == s->root)
        return (kbn_target){0};
    if (element->parent == s->root)
        return (kbn_target){.broker = element->psvi};
    return (kbn_target){.broker = element->parent->psvi, .link = element->psvi};
}

/* `element` is NULL for a target that the document lacks, which then has no summary. */
static void put_entry(snapshot *s, unsigned kind, const kbn_rule *rule, kbn_target target, xmlNode *element) {
    kbn_link_key key = kbn_target_key(target);
    kbn_subject subject = {.network = &s->engine->network, .broker = target.broker, .link = target.link};
    KBN_AUTO_FREE char *summary = element ? kbn_rule_summary(rule, &subject, element) : NULL;
    kbn_put_uint(s->out, kind);
    kbn_put_link_key(s->out, &key);
    kbn_put_string(s->out, summary);
}

static void put_selected(snapshot *s, const kbn_rule *rule, xmlNode *node) {
    if (node->type == XML_NAMESPACE_DECL)
        return;
    xmlNode *element = node->type == XML_ATTRIBUTE_NODE ? node->parent : node;
    put_entry(s, SELECTED, rule, target_of(s, element), element);
}

/* Lists the rule's alerts whose "clear" is not met. */
static void put_holding(snapshot *s, const kbn_rule *rule) {
    KBN_TABLE_EACH (kbn_alert, alert, s->engine->alerts) {
        if (alert->rule != rule)
            continue;
        void *target = alert->link ? (void *)alert->link : alert->broker;
        xmlNode *element = rule->program->of_document ? (xmlNode *)s->root->doc : s->root;
        if (target)
            element = kbn_table_get(&s->elements, &target, sizeof target);
        xmlXPathObject *clear = kbn_xpath_evaluate(rule->spec.clear, element, NULL);
        if (!xmlXPathCastToBoolean(clear))
            put_entry(s, HOLDING, rule, kbn_target_of(alert), element);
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
    snapshot s = {.engine = engine, .root = root, .out = findings};
    bind_elements(&s);
    KBN_EACH (rule, *rules)
        run_rule(&s, *rule);
    kbn_table_clear(&s.elements, NULL);
}

static void apply_rule(kbn_engine *engine, kbn_rule *rule, kbn_cursor *in, kbn_instant now) {
    kbn_table updated = {0};
    for (unsigned kind; (kind = kbn_get_below(in, ENTRY_KIND_COUNT)) != END_OF_RULE;) {
        kbn_link_key key = kbn_get_link_key(in);
        const char *summary = kind == SELECTED ? kbn_get_text(in) : kbn_get_string(in);
        kbn_rule_result result = {
            .selected = kind == SELECTED, .holds = true, .summary = summary, .latest_summary = summary};
        kbn_target target;
        if (!kbn_target_find(&engine->network, &key, &target) ||
            kbn_table_get(&updated, &target, sizeof target))
            continue;
        kbn_table_put(&updated, &target, sizeof target, rule);
        kbn_alerts_update(engine, rule, target, result, now);
    }
    KBN_TABLE_EACH (kbn_alert, alert, engine->alerts) {
        kbn_target target = kbn_target_of(alert);
        if (alert->rule == rule && !kbn_table_get(&updated, &target, sizeof target))
            kbn_alerts_update(engine, rule, target, (kbn_rule_result){0}, now);
    }
    kbn_table_clear(&updated, NULL);
}

void kbn_snapshot_apply(kbn_engine *engine, const kbn_rules *rules, kbn_cursor findings, kbn_instant now) {
    KBN_EACH (rule, *rules) {
        kbn_string_set(&(*rule)->failure, kbn_get_string(&findings));
        if (!(*rule)->failure && !findings.failed)
            apply_rule(engine, *rule, &findings, now);
    }
}

void kbn_snapshot_run_now(kbn_engine *engine, kbn_instant now) {
    KBN_AUTO_BUFFER findings = {0};
    kbn_snapshot_run(engine, &engine->rule_index->snapshot_rules, now.wall_ms, &findings);
    kbn_snapshot_apply(engine, &engine->rule_index->snapshot_rules, kbn_cursor_of(&findings), now);
}

void kbn_snapshot_run_on_root(kbn_engine *engine, kbn_instant now) {
    const kbn_rules *rules = &engine->rule_index->root_rules;
    KBN_AUTO_DOCUMENT *root = kbn_view_root(&engine->network, now.wall_ms);
    KBN_AUTO_BUFFER findings = {0};
    snapshot s = {.engine = engine, .root = root, .out = &findings};
    KBN_EACH (rule, *rules)
        run_rule(&s, *rule);
    kbn_snapshot_apply(engine, rules, kbn_cursor_of(&findings), now);
}
