/* settings.h: says what becomes of each setting of a bridge that neither the flows nor the links carry. */
#pragma once

#include "sites.h"

/* Adds a note or a problem for each such setting of the site's bridges. Values may be secrets, and are never
 * shown. It fails for a setting that Mosquitto would refuse, and that may have been meant to change what
 * a bridge carries. */
bool kbn_settings_review(const kbn_bridged_site *site, kbn_remarks *remarks, kbn_error *err);
