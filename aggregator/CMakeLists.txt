kbn_library(aggregator USES topology net PACKAGES sqlite3 libsodium jansson)
