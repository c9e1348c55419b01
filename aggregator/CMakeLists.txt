kbn_library(aggregator USES knowledge topology client PACKAGES sqlite3 libsodium jansson)
