#include "kbn/net/base64.h"

#include <openssl/evp.h>
#include <string.h>

#include "kbn/model/message.h"

bool kbn_base64_decode(const char *text, kbn_arena *arena, const void **bytes, size_t *size) {
    size_t length = text ? strlen(text) : 1;
    if (length % 4 || length > 2 * (size_t)KBN_MAX_MESSAGE_BYTES)
        return false;
    unsigned char *room = kbn_arena_alloc(arena, length / 4 * 3 + 1, 1);
    int decoded = EVP_DecodeBlock(room, (const unsigned char *)text, (int)length);
    if (decoded != (int)(length / 4 * 3))
        return false;
    *bytes = room;
    *size = length ? (size_t)decoded - (text[length - 1] == '=') - (text[length - 2] == '=') : 0;
    return true;
}
