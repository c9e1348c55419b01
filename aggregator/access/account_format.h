/* account_format.h: the stored form of an account, which kbn_account_find() reads. */
#pragma once

#include "kbn/aggregator/accounts.h"

/* Returns the value of the account's setting, which the caller frees. The account must have been checked. */
KBN_NONNULL char *kbn_account_encode(const kbn_account *account);
