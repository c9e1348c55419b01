/* Writes the summary of an alert. */
#include <string.h>

#include "kbn/base/text.h"
#include "reads.h"
#include "rules/program.h"

/* Without a summary of its own, a rule names its subject and the values that it read. */
static void describe(const kbn_rule *rule, const kbn_subject *subject, kbn_buffer *out) {
    const kbn_link *link = subject->link;
    kbn_buffer_add_text(out, rule->spec.name);
    if (subject->broker)
        kbn_buffer_printf(out, " on %s", link ? kbn_link_describe(&link->key).text : subject->broker->name);
    kbn_metric_set shown = link ? rule->program->own_reads.metrics & link->values.present : 0;
    const char *separator = ":";
    for (kbn_metric metric = 0; shown >> metric; metric++) {
        if (shown & KBN_METRIC_BIT(metric)) {
            kbn_buffer_printf(out, "%s %s is %s", separator, kbn_metrics[metric].name,
                              kbn_milli_format(link->values.of[metric]).text);
            separator = ",";
        }
    }
    const kbn_service *service = subject->broker && !link ? kbn_broker_service_now(subject->broker) : NULL;
    const char *names = service ? rule->program->own_reads.custom : NULL;
    for (char name[KBN_MAX_CUSTOM_NAME + 1]; kbn_reads_next_custom(&names, name);) {
        kbn_milli value;
        if (kbn_service_get(service, name, &value)) {
            kbn_buffer_printf(out, "%s %s is %s", separator, name, kbn_milli_format(value).text);
            separator = ",";
        }
    }
}

static void write_evaluated(const char *expression, xmlNode *element, kbn_buffer *out) {
    xmlXPathObject *value = kbn_xpath_evaluate(expression, element, NULL);
    xmlChar *text = xmlXPathCastToString(value);
    kbn_buffer_add_text(out, (const char *)text);
    xmlFree(text);
    xmlXPathFreeObject(value);
}

static char *plain_prefix(const kbn_buffer *whole, size_t max_bytes) {
    const char *text = kbn_buffer_text(whole);
    size_t length = KBN_MIN(whole->size, max_bytes);
    while ((text[length] & 0xc0) == 0x80 && length)
        length--;
    char *plain = kbn_strndup(text, length);
    kbn_text_make_plain(plain);
    return plain;
}

char *kbn_rule_summary(const kbn_rule *rule, const kbn_subject *subject, xmlNode *element) {
    KBN_AUTO_BUFFER out = {0};
    if (!rule->spec.summary)
        describe(rule, subject, &out);
    KBN_EACH (part, rule->program->summary) {
        kbn_buffer_add_text(&out, part->text);
        if (part->expression && rule->native)
            kbn_native_write(part->native, subject, &out);
        else if (part->expression)
            write_evaluated(part->expression, element, &out);
    }
    return plain_prefix(&out, KBN_MAX_SUMMARY);
}

char *kbn_pattern_summary(const kbn_rule *rule, const kbn_stream_term *row) {
    KBN_AUTO_BUFFER out = {0};
    const kbn_stream_shape *shape = kbn_stream_query_shape(rule->program->pattern->query);
    kbn_buffer_add_text(&out, rule->spec.summary ? "" : rule->spec.name);
    for (size_t i = 0; !rule->spec.summary && i < shape->variable_count; i++) {
        kbn_buffer_printf(&out, "%s %s is %s", i ? "," : ":", shape->variables[i],
                          row[i].text ? "" : "unbound");
        kbn_term_describe(&row[i], &out);
    }
    KBN_EACH (part, rule->program->summary) {
        kbn_buffer_add_text(&out, part->text);
        if (part->expression)
            kbn_term_describe(&row[part->column], &out);
    }
    return plain_prefix(&out, KBN_MAX_SUMMARY);
}

char *kbn_pattern_value(const kbn_stream_term *term) {
    KBN_AUTO_BUFFER out = {0};
    kbn_term_describe(term, &out);
    return plain_prefix(&out, KBN_MAX_NOTE);
}
