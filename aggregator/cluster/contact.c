#include "cluster/contact.h"

#include "kbn/base/log.h"
#include "kbn/base/text.h"

const char *const kbn_contact_kind_names[KBN_CONTACT_KIND_COUNT] = {"peer", "parent", "stream"};
const char *const kbn_contact_state_names[KBN_CONTACT_STATE_COUNT] = {"unknown", "up", "degraded", "behind",
                                                                      "unreachable"};

kbn_contact *kbn_contact_add(kbn_contacts *all, kbn_contact_kind kind, const char *name) {
    kbn_contact *contact = kbn_alloc(1, sizeof *contact);
    *contact = (kbn_contact){.kind = kind, .name = kbn_strdup(name), .since_wall_ms = kbn_wall_ms()};
    KBN_APPEND(*all, contact);
    return contact;
}

void kbn_contact_remove(kbn_contacts *all, kbn_contact *contact) {
    if (!contact)
        return;
    for (size_t i = all->count; i--;)
        if (all->items[i] == contact)
            KBN_REMOVE(*all, i);
    free(contact->name);
    free(contact->problem);
    free(contact);
}

void kbn_contact_set(kbn_contact *contact, kbn_contact_state state, const char *problem) {
    kbn_string_set(&contact->problem, problem);
    if (contact->problem) /* The problem may quote the other side. */
        kbn_text_make_plain(contact->problem);
    if (state == contact->state)
        return;
    contact->state = state;
    contact->since_wall_ms = kbn_wall_ms();
    const char *kind = kbn_contact_kind_names[contact->kind];
    if (problem)
        kbn_log_warning("the %s %s is %s: %s", kind, contact->name, kbn_contact_state_names[state], problem);
    else
        kbn_log_info("the %s %s is %s", kind, contact->name, kbn_contact_state_names[state]);
}
