#include <string.h>

#include "kbn/base/text.h"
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
}

static void write_evaluated(const char *expression, xmlNode *element, kbn_buffer *out) {
    xmlXPathObject *value = kbn_xpath_evaluate(expression, element, NULL);
    xmlChar *text = xmlXPathCastToString(value);
    kbn_buffer_add_text(out, (const char *)text);
    xmlFree(text);
    xmlXPathFreeObject(value);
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
    const char *text = kbn_buffer_text(&out);
    size_t length = KBN_MIN(out.size, KBN_MAX_SUMMARY);
    while ((text[length] & 0xc0) == 0x80 && length)
        length--;
    char *summary = kbn_strndup(text, length);
    kbn_text_make_plain(summary);
    return summary;
}
