/* effects.h: what silences, drains and pins do. Only the alerts and routes that the reader sees are counted.
 */
#pragma once

#include "alerts.h"
#include "routes.h"

/* Returns whether the two functions that count are quick enough for the event loop. */
bool kbn_reader_effects_are_quick(const kbn_reader *reader);

/* Returns whether the routes through that many drains can be counted well within a child's time. */
bool kbn_reader_can_count_routes(const kbn_reader *reader, size_t drains);
/* Returns whether kbn_reader_forecast_effect() can plan all routes anew within that time. */
bool kbn_reader_can_forecast_routes(const kbn_reader *reader);

/* Sets `alerts` for a silence, which is how many it covers, and `routes` for a drain, which is how many still
 * cross it. For a pin it sets `holds`, and `obstacle` if there is one. */
void kbn_reader_describe_effect(const kbn_reader *reader, const kbn_override *override, xmlNode *element);
/* Describes overrides of one kind that are not made yet. Silences get `alerts`. Drains get `routes_before`
 * and `routes`. A pin gets a <before> and an <after>, each with the route's cost and a <via> for each hop. */
void kbn_reader_forecast_effect(const kbn_reader *reader, const kbn_override *overrides, size_t count,
                                xmlNode *element);

bool kbn_reader_pin_holds(const kbn_reader *reader, const kbn_override *pin);
/* Sets `pin` to the neighbour that the route is pinned to, and `drained` if it crosses a drain. */
void kbn_reader_describe_steering(const kbn_reader *reader, const kbn_visible_route *route, xmlNode *element);
