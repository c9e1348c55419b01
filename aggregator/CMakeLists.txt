kbn_library(aggregator USES topology client PACKAGES sqlite3 libsodium jansson)
