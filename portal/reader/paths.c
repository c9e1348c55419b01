#include "paths.h"

#include "format.h"
#include "kbn/aggregator/paths.h"
#include "uncut.h"

bool kbn_reader_sees_path(const kbn_reader *reader, const kbn_visible_link *link) {
    return link_of(link)->path && kbn_sees_derived(reader->grant, KBN_PATH_READS);
}

void kbn_reader_describe_path_fault(const kbn_reader *reader, const kbn_visible_link *link,
                                    xmlNode *element) {
    kbn_path_fault fault = kbn_link_path_fault(link_of(link));
    if (fault.kind == KBN_PATH_SOUND || !kbn_reader_sees_path(reader, link))
        return;
    kbn_path_fault_set_attributes(&fault, element);
    kbn_set_time(element, "since", link_of(link)->path->fault_since_wall_ms);
}

void kbn_reader_describe_path(const kbn_reader *reader, const kbn_visible_link *link, xmlNode *element) {
    kbn_describe_subject(kbn_visible_link_key(link), element);
    kbn_element_lists(element, "traceroute");
    if (!kbn_reader_sees_path(reader, link))
        return;
    const kbn_link_path *path = link_of(link)->path;
    const kbn_traceroute *whole = kbn_link_hops(link_of(link));
    kbn_path_fault fault = kbn_link_path_fault(link_of(link));
    kbn_reader_describe_path_fault(reader, link, element);
    size_t changed = whole && path->before ? kbn_traceroute_first_change(path->before, whole) : 0;
    if (changed)
        kbn_set_integer(element, "changed_hop", (int64_t)changed);
    kbn_set_text(kbn_traceroute_describe(path->latest, &fault, element), "when", "now");
    if (path->before)
        kbn_set_text(kbn_traceroute_describe(path->before, NULL, element), "when", "before");
}
