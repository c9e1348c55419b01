#include "history_subject.h"

#include "format.h"

bool kbn_history_read_subject(const kbn_reader *reader, const kbn_fields *fields, kbn_history_query *query,
                              kbn_error *err) {
    const char *broker = kbn_fields_get(fields, "broker");
    if (broker && (kbn_fields_get(fields, "from") || kbn_fields_get(fields, "to")))
        return kbn_fail(err, "give either broker, or from and to");
    if (broker) {
        query->link = kbn_broker_series_key(broker);
        query->with_broker = true;
    }
    if (broker ? !kbn_name_check(broker, err) : !kbn_read_link_key(fields, &query->link, err))
        return false;
    kbn_reader_add_former_names(reader, query);
    return kbn_reader_check_history(reader, query, err);
}

void kbn_history_describe_subject(const kbn_history_query *query, xmlNode *element) {
    if (query->with_broker)
        kbn_set_text(element, "broker", query->link.from);
    else
        kbn_describe_subject(&query->link, element);
}
