#include "records.h"

#include "reads.h"

void kbn_record_append(kbn_buffer *batch, kbn_record_kind kind, const kbn_buffer *content) {
    kbn_put_uint(batch, kind);
    kbn_put_bytes(batch, kbn_buffer_text(content), content->size);
}

bool kbn_record_next(kbn_cursor *batch, kbn_record_kind *kind, kbn_cursor *content) {
    if (!kbn_cursor_more(batch))
        return false;
    *kind = kbn_get_below(batch, KBN_RECORD_KIND_COUNT);
    *content = kbn_get_bytes(batch);
    return !batch->failed;
}

void kbn_report_record_encode(const kbn_report_record *record, kbn_buffer *out) {
    kbn_put_int(out, record->arrived.steady_ms);
    kbn_put_int(out, record->arrived.wall_ms);
    kbn_put_int(out, record->sample_wall_ms);
    kbn_put_int(out, record->clock_offset_ms);
    kbn_report_encode(&record->report, out);
}

bool kbn_report_record_decode(kbn_cursor in, kbn_arena *arena, kbn_report_record *record) {
    record->arrived.steady_ms = kbn_get_int(&in);
    record->arrived.wall_ms = kbn_get_int(&in);
    record->sample_wall_ms = kbn_get_int(&in);
    record->clock_offset_ms = kbn_get_int(&in);
    return kbn_report_decode(&in, arena, &record->report);
}

void kbn_put_link_key(kbn_buffer *out, const kbn_link_key *key) {
    kbn_put_string(out, key->from);
    kbn_put_string(out, key->to);
    kbn_put_string(out, key->name);
    kbn_put_uint(out, key->kind);
}

kbn_link_key kbn_get_link_key(kbn_cursor *in) {
    kbn_link_key key = {.from = kbn_get_string(in)};
    key.to = kbn_get_string(in);
    key.name = kbn_get_string(in);
    key.kind = kbn_get_below(in, KBN_LINK_KIND_COUNT);
    return key;
}

void kbn_put_alert_facts(kbn_buffer *out, const kbn_alert_facts *alert) {
    kbn_put_uuid(out, alert->id);
    kbn_put_string(out, alert->rule);
    kbn_put_uint(out, alert->state);
    kbn_put_uint(out, alert->severity);
    kbn_put_uint(out, alert->action.kind);
    kbn_put_int(out, alert->action.penalty_ms);
    kbn_put_int(out, alert->since_wall_ms);
    kbn_put_link_key(out, &alert->subject);
    kbn_put_string(out, alert->summary);
    kbn_put_reads(out, alert->reads);
    kbn_put_uint(out, alert->looks_beyond);
    kbn_put_string(out, alert->about);
}

void kbn_get_alert_facts(kbn_cursor *in, kbn_alert_facts *alert) {
    alert->id = kbn_get_uuid(in);
    alert->rule = kbn_get_text(in);
    alert->state = kbn_get_below(in, KBN_ALERT_STATE_COUNT);
    alert->severity = kbn_get_below(in, KBN_SEVERITY_COUNT);
    alert->action.kind = kbn_get_below(in, KBN_ACTION_COUNT);
    alert->action.penalty_ms = kbn_get_int(in);
    alert->since_wall_ms = kbn_get_int(in);
    alert->subject = kbn_get_link_key(in);
    alert->summary = kbn_get_text(in);
    alert->reads = kbn_get_reads(in);
    alert->looks_beyond = kbn_get_below(in, 2);
    alert->about = kbn_get_string(in);
}

void kbn_alert_record_encode(const kbn_alert_record *record, kbn_buffer *out) {
    kbn_put_alert_facts(out, &record->facts);
    kbn_put_int(out, record->began_ms);
}

bool kbn_alert_record_decode(kbn_cursor in, kbn_alert_record *record) {
    kbn_get_alert_facts(&in, &record->facts);
    record->began_ms = kbn_get_int(&in);
    return !in.failed;
}

void kbn_setting_encode(const kbn_setting *setting, kbn_buffer *out) {
    kbn_put_string(out, setting->kind);
    kbn_put_string(out, setting->key);
    kbn_put_string(out, setting->value);
    kbn_put_int(out, setting->changed_wall_ms);
}

bool kbn_setting_decode(kbn_cursor in, kbn_setting *setting) {
    setting->kind = (char *)kbn_get_text(&in);
    setting->key = (char *)kbn_get_text(&in);
    setting->value = (char *)kbn_get_string(&in);
    setting->changed_wall_ms = kbn_get_int(&in);
    return !in.failed;
}

void kbn_next_hop_change_encode(const kbn_next_hop_change *change, kbn_buffer *out) {
    kbn_put_string(out, change->to);
    kbn_put_string(out, change->old_next);
    kbn_put_string(out, change->next);
    kbn_put_string(out, change->link_name);
    kbn_put_int(out, change->cost);
}

bool kbn_reroute_next_change(kbn_reroute *reroute, kbn_next_hop_change *change) {
    kbn_cursor *in = &reroute->changes;
    if (!kbn_cursor_more(in))
        return false;
    change->to = kbn_get_text(in);
    change->old_next = kbn_get_string(in);
    change->next = kbn_get_string(in);
    change->link_name = kbn_get_string(in);
    change->cost = kbn_get_int(in);
    return !in->failed;
}

static void put_reroute(kbn_buffer *out, const kbn_reroute *reroute) {
    kbn_put_uint(out, reroute->version);
    kbn_put_string(out, reroute->from);
    kbn_put_string(out, reroute->reason);
    kbn_put_string(out, reroute->reason_about);
    kbn_put_string(out, reroute->own_reason);
    kbn_put_reads(out, reroute->reads);
    kbn_put_uint(out, reroute->change_count);
    kbn_put_uint(out, reroute->omitted);
    kbn_put_bytes(out, reroute->changes.at, (size_t)(reroute->changes.end - reroute->changes.at));
}

static void get_reroute(kbn_cursor *in, kbn_reroute *reroute) {
    reroute->version = kbn_get_uint(in);
    reroute->from = kbn_get_text(in);
    reroute->reason = kbn_get_text(in);
    reroute->reason_about = kbn_get_text(in);
    reroute->own_reason = kbn_get_text(in);
    reroute->reads = kbn_get_reads(in);
    reroute->change_count = kbn_get_uint(in);
    reroute->omitted = kbn_get_uint(in);
    reroute->changes = kbn_get_bytes(in);
}

static void put_action(kbn_buffer *out, const kbn_operator_action *action) {
    kbn_put_string(out, action->who);
    kbn_put_string(out, action->what);
    kbn_put_string(out, action->broker);
    kbn_put_reads(out, action->reads);
}

static void get_action(kbn_cursor *in, kbn_operator_action *action) {
    action->who = kbn_get_text(in);
    action->what = kbn_get_text(in);
    action->broker = kbn_get_string(in);
    action->reads = kbn_get_reads(in);
}

static void put_path_change(kbn_buffer *out, const kbn_path_change *change) {
    kbn_put_link_key(out, &change->link);
    kbn_put_bytes(out, change->traceroutes.at, kbn_cursor_left(change->traceroutes));
}

static void get_path_change(kbn_cursor *in, kbn_path_change *change) {
    change->link = kbn_get_link_key(in);
    change->traceroutes = kbn_get_bytes(in);
    in->failed |= !change->link.from || !change->link.to;
}

void kbn_path_change_read(const kbn_path_change *change, kbn_changed_hops *hops) {
    kbn_cursor in = change->traceroutes;
    hops->before = kbn_traceroute_decode(&in, hops->room[0]);
    hops->now = kbn_traceroute_decode(&in, hops->room[1]);
}

void kbn_event_encode(const kbn_event *event, kbn_buffer *out) {
    kbn_put_uint(out, event->number);
    kbn_put_int(out, event->wall_ms);
    kbn_put_uint(out, event->kind);
    if (event->kind == KBN_EVENT_ALERT)
        kbn_put_alert_facts(out, &event->alert);
    else if (event->kind == KBN_EVENT_REROUTE)
        put_reroute(out, &event->reroute);
    else if (event->kind == KBN_EVENT_PATH)
        put_path_change(out, &event->path);
    else
        put_action(out, &event->action);
}

bool kbn_event_decode(kbn_cursor in, kbn_event *event) {
    event->number = kbn_get_uint(&in);
    event->wall_ms = kbn_get_int(&in);
    event->kind = kbn_get_below(&in, KBN_EVENT_KIND_COUNT);
    if (event->kind == KBN_EVENT_ALERT)
        kbn_get_alert_facts(&in, &event->alert);
    else if (event->kind == KBN_EVENT_REROUTE)
        get_reroute(&in, &event->reroute);
    else if (event->kind == KBN_EVENT_PATH)
        get_path_change(&in, &event->path);
    else
        get_action(&in, &event->action);
    return !in.failed;
}
