/* path.h: prints the IP hops of a link, for "kbnctl path" and "kbnctl probe --path". */
#pragma once

#include "output.h"

/* Prints the hops of the element's <traceroute>s, as CSV or as tables for people. The element's `summary`
 * follows the tables. */
void kbnctl_print_path(const kbnctl *ctl, xmlNode *path);
