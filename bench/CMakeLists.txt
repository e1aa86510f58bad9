if(NOT BLOOMSRV_POSTGRES)
  message(FATAL_ERROR "The benchmarks need BLOOMSRV_POSTGRES")
endif()
find_package(benchmark REQUIRED)

add_executable(kernel_bench kernel_bench.cpp)
target_link_libraries(kernel_bench PRIVATE bloomsrv::core benchmark::benchmark)

file(GLOB server_bench_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER server_bench_sources EXCLUDE REGEX "kernel_bench")
add_executable(server_bench ${server_bench_sources})
target_link_libraries(server_bench PRIVATE bloomsrv_support CLI11::CLI11)
target_compile_definitions(server_bench PRIVATE BLOOMSRV_BINARY="$<TARGET_FILE:bloomsrv>")
add_dependencies(server_bench bloomsrv)
