if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
# Assertions guard against our own bugs, so they stay on.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes
                    -Wmissing-prototypes -Wvla -Wundef -Wwrite-strings -fstack-protector-strong
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.)
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    add_compile_options(-Wduplicated-cond -Wlogical-op)
endif()
if(KBN_WERROR)
    add_compile_options(-Werror)
endif()

if(KBN_SANITIZE)
    set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O1 -g1")
    add_compile_options(-fsanitize=${KBN_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${KBN_SANITIZE})
elseif(NOT CMAKE_BUILD_TYPE STREQUAL Debug)
    add_compile_options(-Wnull-dereference -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
endif()

# A program then depends only on the shared libraries that it calls.
add_link_options(LINKER:--as-needed LINKER:-z,relro,-z,now)
