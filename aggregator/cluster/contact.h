/* contact.h: how each peer, parent and stream is doing, for the log and the portal. */
#pragma once

#include "kbn/aggregator/cluster.h"

/* Adds a contact in the state unknown. It belongs to the list. */
KBN_NONNULL kbn_contact *kbn_contact_add(kbn_contacts *all, kbn_contact_kind kind, const char *name);
void kbn_contact_remove(kbn_contacts *all, kbn_contact *contact); /* Accepts NULL. */
/* Sets the state and the problem, which may be NULL, and logs a change of state. */
void kbn_contact_set(kbn_contact *contact, kbn_contact_state state, const char *problem);
