kbn_library(knowledge USES model topology PACKAGES serd-0 jansson)
