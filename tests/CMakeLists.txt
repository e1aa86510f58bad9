find_package(GTest REQUIRED)

add_executable(offline_filter ../examples/offline_filter.cpp)
target_link_libraries(offline_filter PRIVATE bloomsrv::core)

# The tests load it into the server with LD_PRELOAD.
add_library(system_shim MODULE preload/system_shim.cpp)
target_link_libraries(system_shim PRIVATE ${CMAKE_DL_LIBS})
target_link_options(system_shim PRIVATE LINKER:--as-needed)

string(COMPARE NOTEQUAL "${BLOOMSRV_SANITIZE}" "" is_sanitized)
file(GLOB test_sources CONFIGURE_DEPENDS */*_test.cpp)
list(FILTER test_sources EXCLUDE REGEX "/tests/allocation/")
if(NOT BLOOMSRV_POSTGRES)
  list(FILTER test_sources EXCLUDE REGEX "/((cluster|lookup)/[a-z_]+|http/openapi_test).cpp$")
endif()
add_executable(bloomsrv_tests ${test_sources})
target_link_libraries(bloomsrv_tests PRIVATE bloomsrv_support GTest::gmock_main ICU::uc)
target_compile_definitions(bloomsrv_tests PRIVATE
  BLOOMSRV_BINARY="$<TARGET_FILE:bloomsrv>"
  BLOOMSRV_EXAMPLE="$<TARGET_FILE:offline_filter>"
  BLOOMSRV_SYSTEM_SHIM="$<TARGET_FILE:system_shim>"
  BLOOMSRV_SANITIZED=${is_sanitized})
# The work is in the libraries, and optimising the tests would triple their build time.
target_compile_options(bloomsrv_tests PRIVATE -O0)
set_source_files_properties(core/accuracy_test.cpp core/cuckoo_test.cpp core/window_test.cpp
                            PROPERTIES COMPILE_OPTIONS -O2)
add_dependencies(bloomsrv_tests bloomsrv offline_filter system_shim)

# Adds the tests that `filter` selects as `shard_count` CTest tests, each of which is one process.
# A process for each test would repeat the sanitizers' start-up and PostgreSQL's initdb.
function(add_test_shards name filter shard_count)
  math(EXPR last_index "${shard_count} - 1")
  foreach(index RANGE ${last_index})
    add_test(NAME ${name}.${index} COMMAND bloomsrv_tests --gtest_filter=${filter})
    set_tests_properties(${name}.${index} PROPERTIES TIMEOUT 900
      ENVIRONMENT "GTEST_TOTAL_SHARDS=${shard_count};GTEST_SHARD_INDEX=${index}")
  endforeach()
endfunction()

# These have shards of their own, because the tests of a shard share one running PostgreSQL.
if(BLOOMSRV_POSTGRES)
  add_test_shards(ClusterStoreShard "*/cluster" 2)
endif()
add_test_shards(Shard "-*/cluster" 24)

# It replaces operator new, as the sanitizers do.
if(NOT BLOOMSRV_SANITIZE)
  add_executable(allocation_failure_test allocation/allocation_failure_test.cpp)
  target_link_libraries(allocation_failure_test PRIVATE bloomsrv_catalog GTest::gtest_main)
  target_include_directories(allocation_failure_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_options(allocation_failure_test PRIVATE -O0)
  add_test(NAME AllocationFailures COMMAND allocation_failure_test)
endif()
