/* base64.h: reads Base64, by OpenSSL. */
#pragma once

#include "kbn/base/arena.h"

/* Decodes padded text into `arena`. Returns false if the text is NULL, is not Base64, or is far longer than
 * any message. */
bool kbn_base64_decode(const char *text, kbn_arena *arena, const void **bytes, size_t *size);
