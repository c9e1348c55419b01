#include <string.h>

#include "mesh/salvage.h"
#include "testing.h"

enum { MESSAGES = 20 };

static void add_message(kbn_buffer *batch, int number) {
    KBN_AUTO_BUFFER item = {0};
    KBN_AUTO_FREE char *text = kbn_format("message %d", number / 2);
    kbn_message message = {.topic = "t", .payload = text, .payload_size = strlen(text), .qos = 1};
    kbn_batch_item_encode(&(kbn_batch_item){.message = message}, &item);
    kbn_batch_add(batch, (kbn_batch_entry){.mask = kbn_cursor_over("\1", 1), .item = kbn_cursor_of(&item)});
}

/* The messages come in equal pairs, and one bit can turn one of them into another. */
TEST(any_flipped_bit_costs_just_the_message_that_it_hits) {
    KBN_AUTO_BUFFER batch = {0}, checksums = {0};
    size_t ends[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        add_message(&batch, i);
        ends[i] = batch.size;
    }
    kbn_salvage_prepare(kbn_cursor_of(&batch), &checksums);
    for (size_t bit = 0, hit = 0; bit < 8 * batch.size; bit++) {
        hit += bit / 8 == ends[hit];
        KBN_AUTO_BUFFER expected = {0}, sound = {0};
        for (int i = 0; i < MESSAGES; i++)
            if ((size_t)i != hit)
                add_message(&expected, i);
        KBN_AUTO_FREE uint8_t *damaged = kbn_memdup(batch.data, batch.size);
        damaged[bit / 8] ^= (uint8_t)(1U << bit % 8);
        kbn_salvage(kbn_cursor_over(damaged, batch.size), kbn_cursor_of(&checksums), &sound);
        assert_int_equal(sound.size, expected.size);
        assert_memory_equal(sound.data, expected.data, expected.size);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_flipped_bit_costs_just_the_message_that_it_hits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
