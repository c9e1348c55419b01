/* options.h: the options that many panels share: the menus that offer them, and how they are read. */
#pragma once

#include "page.h"

/* Adds a <choice name> for each broker that the reader sees, as far as they fit in a menu. */
void kbn_add_broker_choices(const kbn_panel *panel);
/* Adds a <metric name title unit> for each metric that the reader sees. */
void kbn_add_metric_choices(const kbn_panel *panel);
/* Adds those, and an <attribute of name> for each other attribute that an XPath can read. */
void kbn_add_attribute_choices(const kbn_panel *panel);

/* A numeric attribute of links: a metric, or a value that is derived from metrics. */
typedef struct {
    const char *name, *title, *unit;
} kbn_quantity;

/* Fails if there is no such quantity, or if it is hidden. */
bool kbn_find_quantity(const kbn_panel *panel, const char *name, kbn_quantity *quantity, kbn_error *err);
/* Reads the option "metric", and sets its name, title and unit on the view. */
bool kbn_choose_quantity(kbn_panel *panel, kbn_quantity *quantity, kbn_error *err);
/* Returns the name of the round trip, or if that is hidden, of the first metric that the reader sees. */
const char *kbn_default_quantity(const kbn_reader *reader);

/* Reads the option "from", and sets it to the reader's first broker if it is missing. `*from` is NULL if the
 * reader sees no broker at all. */
bool kbn_choose_broker(kbn_panel *panel, const char **from, kbn_error *err);
/* Gives a compact panel the options that name one link. */
void kbn_panel_set_link(kbn_panel *panel, const kbn_link_key *key);
/* Returns whether `subject` has all of the from, to and name that the panel's options give, and
 * has the option "broker" at either end. */
bool kbn_panel_selects(const kbn_panel *panel, const kbn_link_key *subject);
/* Corrects the names in the options from, to and broker, and fails at the first that is unknown. */
bool kbn_take_subject(kbn_panel *panel, kbn_error *err);
