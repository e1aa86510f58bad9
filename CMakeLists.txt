cmake_minimum_required(VERSION 4.4)
project(bloomsrv VERSION 2.0.0 DESCRIPTION "A Bloom filter server" LANGUAGES CXX)

option(BLOOMSRV_SERVER "Build the server, and not only the core library" ${PROJECT_IS_TOP_LEVEL})
option(BLOOMSRV_POSTGRES "Build the two-tier lookup and the cluster, which need libpq" ON)
option(BLOOMSRV_TESTS "Build the tests" ${BLOOMSRV_SERVER})
option(BLOOMSRV_BENCH "Build the benchmarks" OFF)
option(BLOOMSRV_FUZZ "Build the libFuzzer targets, which need clang" OFF)
option(BLOOMSRV_WERROR "Treat warnings as errors" OFF)
set(BLOOMSRV_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "bloomsrv needs GCC 16 or later, and this is ${CMAKE_CXX_COMPILER_VERSION}")
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Compiling sixteen files as one more than halves the time.
if(PROJECT_IS_TOP_LEVEL)
  option(CMAKE_UNITY_BUILD "Compile the files of a library in groups" ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
endif()

find_program(CCACHE ccache)
if(CCACHE AND PROJECT_IS_TOP_LEVEL AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${BLOOMSRV_WERROR}>:-Werror>)
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wthread-safety>)
# In a group, GCC takes each source file for a header, whose local types others could see.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
# A libstdc++ that was configured against a glibc before 2.30, as conda-forge's is, turns each timed
# wait into a deadline on the wall clock. These macros make its headers use the monotonic clock.
add_compile_definitions(_GLIBCXX_USE_PTHREAD_COND_CLOCKWAIT=1 _GLIBCXX_USE_PTHREAD_MUTEX_CLOCKLOCK=1
                        _GLIBCXX_USE_PTHREAD_RWLOCK_CLOCKLOCK=1)
if(BLOOMSRV_SANITIZE)
  add_compile_options(-fsanitize=${BLOOMSRV_SANITIZE} -fno-sanitize-recover=all)
  # GCC's flow warnings misfire on instrumented code, and Asio uses fences that TSan ignores.
  add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-tsan>")
  add_link_options(-fsanitize=${BLOOMSRV_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(ICU 72 REQUIRED COMPONENTS uc)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

file(GLOB util_sources CONFIGURE_DEPENDS src/util/*.cpp)
add_library(bloomsrv_util OBJECT ${util_sources})
target_include_directories(bloomsrv_util PRIVATE src)
set_target_properties(bloomsrv_util PROPERTIES POSITION_INDEPENDENT_CODE ON)

# It includes the utilities, so that its users link one archive.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/core/*.cpp)
add_library(bloomsrv_core STATIC ${core_sources} $<TARGET_OBJECTS:bloomsrv_util>)
add_library(bloomsrv::core ALIAS bloomsrv_core)
target_compile_features(bloomsrv_core PUBLIC cxx_std_23)
target_include_directories(bloomsrv_core PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                         PRIVATE src)
target_include_directories(bloomsrv_core SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(bloomsrv_core PUBLIC Threads::Threads PRIVATE ICU::uc)
# GCC packs pairs of 64-bit results into vectors by way of the stack, which stalls the hot loops.
target_compile_options(bloomsrv_core PRIVATE -fno-tree-slp-vectorize)
# Sizing must round alike on every CPU, so no fused multiply-add.
target_compile_options(bloomsrv_core PRIVATE -ffp-contract=off)
# The kernels for each instruction set use the same names, and the fuzzers replace the checksum.
file(GLOB kernel_sources CONFIGURE_DEPENDS src/core/*/kernel_*.cpp)
# In a group, the hash's loop would not be inlined as far.
set_source_files_properties(${kernel_sources} src/core/format/checksum.cpp src/core/hash.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(bloomsrv_core PROPERTIES POSITION_INDEPENDENT_CODE ON EXPORT_NAME core)

if(BLOOMSRV_SERVER)
  find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS url)
  find_package(CLI11 REQUIRED)
  find_package(fmt REQUIRED)
  find_path(HIREDIS_INCLUDE_DIR hiredis/hiredis.h REQUIRED)
  find_library(HIREDIS_LIBRARY hiredis REQUIRED)
  find_package(LibArchive REQUIRED)
  find_package(nlohmann_json 3.11 REQUIRED)
  find_package(OpenSSL 3 REQUIRED)
  find_package(simdjson REQUIRED)
  find_package(spdlog REQUIRED)
  find_package(ZLIB REQUIRED)
  find_path(ZSTD_INCLUDE_DIR zstd.h REQUIRED)
  find_library(ZSTD_LIBRARY zstd REQUIRED)

  if(BLOOMSRV_POSTGRES)
    find_package(PostgreSQL 14 REQUIRED)
  endif()
  include(cmake/libraries.cmake)
  include(cmake/embed_assets.cmake)
  target_include_directories(bloomsrv_http PRIVATE ${PROJECT_BINARY_DIR}/generated)

  add_executable(bloomsrv src/main.cpp)
  target_link_libraries(bloomsrv PRIVATE bloomsrv_cli)
  # The program must run on systems whose C++ library is older than the compiler's.
  if(NOT BLOOMSRV_SANITIZE)
    target_link_options(bloomsrv PRIVATE -static-libstdc++)
    # std::format needs new arithmetic helpers. Unlike -static-libgcc, this keeps one shared unwinder.
    target_link_libraries(bloomsrv PRIVATE gcc)
  endif()
endif()

if(BLOOMSRV_TESTS OR BLOOMSRV_BENCH OR BLOOMSRV_FUZZ)
  file(GLOB support_sources CONFIGURE_DEPENDS tests/support/*.cpp)
  if(NOT BLOOMSRV_POSTGRES)
    list(FILTER support_sources EXCLUDE REGEX "/database.cpp$")
  endif()
  add_library(bloomsrv_support STATIC ${support_sources})
  target_compile_definitions(bloomsrv_support PUBLIC BLOOMSRV_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                     BLOOMSRV_POSTGRES=$<BOOL:${BLOOMSRV_POSTGRES}>)
  target_include_directories(bloomsrv_support PUBLIC tests)
  target_link_libraries(bloomsrv_support PUBLIC bloomsrv_cli PRIVATE OpenSSL::SSL)
endif()
if(BLOOMSRV_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(BLOOMSRV_BENCH)
  add_subdirectory(bench)
endif()
if(BLOOMSRV_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
endif()
