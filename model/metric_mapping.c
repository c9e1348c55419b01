#include "kbn/model/metric_mapping.h"

#include <assert.h>
#include <string.h>

size_t kbn_series_name_length(const char *text) {
    size_t length = 0;
    for (char c; (c = text[length]); length++)
        if (!((c | 0x20) >= 'a' && (c | 0x20) <= 'z') && c != '_' && c != ':' &&
            !(length && c >= '0' && c <= '9'))
            break;
    return length;
}

const char *kbn_label_value_read(const char *text, kbn_buffer *out) {
    if (*text++ != '"')
        return NULL;
    for (; *text != '"'; text++) {
        bool is_escaped = *text == '\\';
        text += is_escaped;
        if (!*text || *text == '\n')
            return NULL;
        if (is_escaped && *text == 'n')
            kbn_buffer_add_char(out, '\n');
        else
            kbn_buffer_add_char(out, *text);
    }
    return text + 1;
}

static const char *skip_blanks(const char *at) {
    return at + strspn(at, " \t\n");
}

static const char *take_name(const char **at, kbn_arena *arena) {
    size_t length = kbn_series_name_length(*at);
    const char *name = length ? kbn_arena_strndup(arena, *at, length) : NULL;
    *at = skip_blanks(*at + length);
    return name;
}

static bool read_matcher(const char **at, kbn_arena *arena, kbn_label_matcher *matcher, kbn_error *err) {
    const char *start = *at;
    matcher->label = take_name(at, arena);
    matcher->is_negated = **at == '!';
    *at += matcher->is_negated;
    KBN_AUTO_BUFFER value = {0};
    const char *end =
        matcher->label && **at == '=' ? kbn_label_value_read(skip_blanks(*at + 1), &value) : NULL;
    if (!end)
        return kbn_fail(err, "at \"%.40s\", write LABEL=\"VALUE\" or LABEL!=\"VALUE\", and close with }",
                        start);
    matcher->value = kbn_arena_strdup(arena, kbn_buffer_text(&value));
    *at = skip_blanks(end);
    return true;
}

static bool read_term(const char **at, kbn_arena *arena, kbn_mapping_term *term, kbn_error *err) {
    const char *start = *at;
    if (!(term->series = take_name(at, arena)))
        return kbn_fail(err, "at \"%.40s\", write the name of a series, as the endpoint prints it", start);
    if (**at != '{')
        return true;
    for (*at = skip_blanks(*at + 1); **at != '}'; *at = skip_blanks(*at + (**at == ','))) {
        if (term->matcher_count == KBN_MAX_TERM_MATCHERS)
            return kbn_fail(err, "a series can be selected by at most %d labels", KBN_MAX_TERM_MATCHERS);
        if (!read_matcher(at, arena, &term->matchers[term->matcher_count++], err))
            return false;
    }
    *at = skip_blanks(*at + 1);
    return true;
}

bool kbn_mapped_value_parse(const char *name, const char *text, kbn_arena *arena, kbn_mapped_value *value,
                            kbn_error *err) {
    kbn_mapping_term terms[KBN_MAX_MAPPING_TERMS] = {0};
    size_t count = 0;
    for (const char *at = skip_blanks(text); !count || *at;) {
        if (count == KBN_MAX_MAPPING_TERMS)
            return kbn_fail(err, "a value can have at most %d series", KBN_MAX_MAPPING_TERMS);
        if (count && *at != '+' && *at != '-')
            return kbn_fail(err,
                            "at \"%.40s\", only + or - can follow a series. Series are summed, and a value "
                            "that ends in _per_s is their rate, so no function is needed",
                            at);
        if (count) {
            terms[count].is_subtracted = *at == '-';
            at = skip_blanks(at + 1);
        }
        if (!read_term(&at, arena, &terms[count++], err))
            return false;
    }
    *value = (kbn_mapped_value){
        .name = name,
        .text = kbn_arena_strdup(arena, text),
        .terms = memcpy(kbn_arena_alloc(arena, count, sizeof *terms), terms, count * sizeof *terms),
        .term_count = count};
    return true;
}

bool kbn_metric_is_rate(const char *name) {
    static const char ending[] = "_per_s";
    size_t length = strlen(name);
    return length >= strlen(ending) && strcmp(name + length - strlen(ending), ending) == 0;
}

/* A message that nobody subscribes to, or that a dead-letter exchange takes, is not dropped. While an alarm
 * is on, RabbitMQ answers pings but blocks publishers. */
static const struct {
    const char *name, *text;
} rabbitmq[] = {
    {"clients", "rabbitmq_connections_opened_total - rabbitmq_connections_closed_total"},
    {"messages_in_per_s", "rabbitmq_global_messages_received_total"},
    {"messages_out_per_s", "rabbitmq_global_messages_delivered_total"},
    {"queued", "rabbitmq_queue_messages"},
    {"dropped_per_s",
     "rabbitmq_global_messages_dead_lettered_maxlen_total{dead_letter_strategy=\"disabled\"}"},
    {"x_alarms", "rabbitmq_alarms_memory_used_watermark + rabbitmq_alarms_free_disk_space_watermark"},
};

const kbn_metric_mapping *kbn_metric_mapping_shipped(const char *name, kbn_arena *arena) {
    static const kbn_metric_mapping nats = {.is_nats = true};
    if (strcmp(name, "nats") == 0)
        return &nats;
    if (strcmp(name, "rabbitmq") != 0)
        return NULL;
    kbn_metric_mapping *mapping = kbn_arena_alloc(arena, 1, sizeof *mapping);
    mapping->values.items = kbn_arena_alloc(arena, KBN_COUNT(rabbitmq), sizeof(kbn_mapped_value));
    for (size_t i = 0; i < KBN_COUNT(rabbitmq); i++)
        mapping->values.count += kbn_mapped_value_parse(rabbitmq[i].name, rabbitmq[i].text, arena,
                                                        &mapping->values.items[i], NULL);
    assert(mapping->values.count == KBN_COUNT(rabbitmq));
    return mapping;
}
