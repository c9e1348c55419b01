/* paths.h: the IP hops of the links that a reader sees. An account that is limited to some metrics sees none.
 */
#pragma once

#include "network.h"

/* Sets the attributes of the link's fault on the element, if it has one that the reader sees. */
void kbn_reader_describe_path_fault(const kbn_reader *reader, const kbn_visible_link *link, xmlNode *element);
/* Returns whether the link has a traceroute that the reader sees. */
bool kbn_reader_sees_path(const kbn_reader *reader, const kbn_visible_link *link);
/* Fills in a <path>: the link, its fault, and a <traceroute> for now and for before, as far as there are any.
 */
void kbn_reader_describe_path(const kbn_reader *reader, const kbn_visible_link *link, xmlNode *element);
