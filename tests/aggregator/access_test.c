#include <string.h>

#include "kbn/aggregator/accounts.h"
#include "kbn/aggregator/throttle.h"
#include "testing.h"

static const kbn_instant start = {.steady_ms = 1000, .wall_ms = 1700000000000};

static kbn_engine *new_engine(void) {
    kbn_problems problems = {0};
    require(kbn_secrets_init(NULL));
    return kbn_engine_new(kbn_mesh_load(NULL, NULL, &problems), (kbn_rules){0}, start);
}

static kbn_account *add_token(kbn_engine *engine, const char *name, kbn_role role, const char *secret) {
    kbn_account *account = kbn_account_new(KBN_TOKEN, name, role);
    account->credential = kbn_strdup(kbn_secret_digest(secret, NULL).text);
    require(kbn_account_save(engine, account, start, NULL));
    return account;
}

static bool has_session(const kbn_engine *engine, const char *cookie, int64_t after_ms) {
    KBN_AUTO_ACCOUNT *account = kbn_session_find(engine, cookie, start.wall_ms + after_ms);
    return account != NULL;
}

TEST(limits_must_suit_the_role) {
    static const struct {
        kbn_account_kind kind;
        kbn_role role;
        const char *broker, *metric, *error;
    } cases[] = {
        {KBN_USER, KBN_VIEWER, "a, b", "x_depth", NULL},
        {KBN_USER, KBN_ADMIN, "a", NULL, "sees all brokers"},
        {KBN_USER, KBN_OPERATOR, NULL, "rtt_ms", "only a viewer"},
        {KBN_USER, KBN_BROKER_ROLE, NULL, NULL, "make a token"},
        {KBN_TOKEN, KBN_VIEWER, NULL, "rt_ms", "did you mean \"rtt_ms\""},
        {KBN_TOKEN, KBN_BROKER_ROLE, "a\tb", NULL, "control character"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_ACCOUNT *account = kbn_account_new(cases[i].kind, "name", cases[i].role);
        if (cases[i].broker)
            kbn_strings_add(&account->grant.brokers, cases[i].broker);
        if (cases[i].metric)
            kbn_strings_add(&account->grant.metrics, cases[i].metric);
        kbn_error err = {0};
        assert_int_equal(kbn_account_check(account, &err), !cases[i].error);
        assert_contains(err.text, cases[i].error ? cases[i].error : "");
    }
}

TEST(the_index_follows_changes_and_a_held_account_outlives_them) {
    kbn_engine *engine = new_engine();
    KBN_AUTO(kbn_token_index_free) kbn_token_index index = {0};
    KBN_AUTO_ACCOUNT *first = add_token(engine, "site", KBN_VIEWER, "old");
    KBN_AUTO_ACCOUNT *held = kbn_token_index_find(&index, &engine->settings, "old");
    KBN_AUTO_ACCOUNT *second = add_token(engine, "site", KBN_OPERATOR, "new");
    assert_null(kbn_token_index_find(&index, &engine->settings, "old"));
    KBN_AUTO_ACCOUNT *found = kbn_token_index_find(&index, &engine->settings, "new");
    require(held && held->grant.role == KBN_VIEWER && found && found->grant.role == KBN_OPERATOR);
    require(kbn_account_remove(engine, second, start, NULL) && first);
    assert_null(kbn_token_index_find(&index, &engine->settings, "new"));
    kbn_engine_free(engine);
}

TEST(an_account_that_cannot_be_read_whole_grants_nothing) {
    static const char *const damaged[] = {
        "{\"version\":2,\"role\":\"admin\",\"brokers\":[],\"metrics\":[],\"credential\":null,\"created\":0}",
        "{\"version\":1,\"role\":\"owner\",\"brokers\":[],\"metrics\":[],\"credential\":null,\"created\":0}",
        "{\"version\":1,\"role\":\"viewer\",\"brokers\":\"a\",\"metrics\":[],\"credential\":null,\"created\":"
        "0}",
        "{",
    };
    kbn_engine *engine = new_engine();
    for (size_t i = 0; i < KBN_COUNT(damaged); i++) {
        require(kbn_engine_set(engine, "user", "u", damaged[i], start, NULL));
        assert_null(kbn_account_find(&engine->settings, KBN_USER, "u"));
    }
    kbn_engine_free(engine);
}

TEST(sessions_end_on_time_when_crowded_out_and_with_the_credential) {
    kbn_engine *engine = new_engine();
    KBN_AUTO_ACCOUNT *account = add_token(engine, "a.b é", KBN_VIEWER, "old");
    KBN_AUTO(kbn_strings_free) kbn_strings cookies = {0};
    for (int64_t i = 0; i <= KBN_MAX_SESSIONS_PER_ACCOUNT; i++)
        KBN_APPEND(cookies, kbn_session_start(engine, account, 1000 + i, start, NULL));
    assert_false(has_session(engine, cookies.items[0], 0));
    assert_true(has_session(engine, cookies.items[1], 1000));
    assert_false(has_session(engine, cookies.items[1], 1001));
    char *cut = cookies.items[2];
    for (size_t length = strlen(cut); length--;) {
        cut[length] = '\0';
        assert_false(has_session(engine, cut, 0));
    }
    KBN_AUTO_ACCOUNT *replaced = add_token(engine, account->name, KBN_VIEWER, "new");
    assert_false(has_session(engine, cookies.items[1], 0) || !replaced);
    kbn_engine_free(engine);
}

TEST(passwords_are_hashed_with_argon2id) {
    KBN_AUTO_FREE char *hash = kbn_password_hash("correct horse");
    assert_contains(hash, "$argon2id$");
    assert_true(kbn_password_matches(hash, "correct horse"));
    assert_false(kbn_password_matches(hash, "correct horsE"));
    assert_false(kbn_password_matches(NULL, ""));
}

TEST(a_burst_of_guesses_is_followed_by_a_slow_drip) {
    KBN_AUTO_FREE kbn_throttle *throttle = kbn_alloc(1, sizeof *throttle);
    for (int i = 0; i < KBN_THROTTLE_BURST; i++) {
        assert_int_equal(kbn_throttle_wait_ms(throttle, "a", 5), 0);
        kbn_throttle_charge(throttle, "a", 5);
    }
    assert_int_equal(kbn_throttle_wait_ms(throttle, "a", 5), KBN_THROTTLE_SPACING_MS);
    assert_int_equal(kbn_throttle_wait_ms(throttle, "b", 5), 0);
    assert_int_equal(kbn_throttle_wait_ms(throttle, "a", 5 + KBN_THROTTLE_SPACING_MS), 0);
    kbn_throttle_refund(throttle, "a");
    assert_int_equal(kbn_throttle_wait_ms(throttle, "a", 5), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(limits_must_suit_the_role),
        cmocka_unit_test(the_index_follows_changes_and_a_held_account_outlives_them),
        cmocka_unit_test(an_account_that_cannot_be_read_whole_grants_nothing),
        cmocka_unit_test(sessions_end_on_time_when_crowded_out_and_with_the_credential),
        cmocka_unit_test(passwords_are_hashed_with_argon2id),
        cmocka_unit_test(a_burst_of_guesses_is_followed_by_a_slow_drip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
