/* format.h: small formats that every part of the portal shares. They know nothing of readers. */
#pragma once

#include "kbn/model/document.h"
#include "kbn/model/link.h"

/* Rounds a number for reading, as in 1,234, 56.7 and 0.12. */
kbn_number_text kbn_number_for_people(double number);
/* Sets the attributes that name a link, or a broker if the key has no `to`. */
void kbn_describe_subject(const kbn_link_key *subject, xmlNode *element);
