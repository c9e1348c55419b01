kbn_library(aggregator USES knowledge topology client PACKAGES sqlite3 libsodium jansson)

set(ontology ${CMAKE_CURRENT_SOURCE_DIR}/patterns/kbn.ttl)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ontology})
file(READ ${ontology} hex HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
file(CONFIGURE OUTPUT ontology.c
     CONTENT "#include \"patterns/vocabulary.h\"\nconst char kbn_ontology_text[] = {${bytes}0};\n")
target_sources(kbn_aggregator PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/ontology.c)
