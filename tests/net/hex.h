/* hex.h: packets written out by hand. */
#pragma once

#include "kbn/base/binary.h"

/* Appends the bytes of a text such as "30 05 00 01 't' 00 'x'": hexadecimal pairs, and texts in quotes. */
void hex_add(kbn_buffer *out, const char *text);
/* Fails the test called `name` unless the bytes are those of that text. */
void assert_hex(const char *name, kbn_cursor got, const char *want);
