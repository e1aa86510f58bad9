# A project of its own that uses the core library: an installed one, or with
# -DBLOOMSRV_GIT_URL=… one that it fetches and builds.
cmake_minimum_required(VERSION 4.4)
project(offline_filter LANGUAGES CXX)

if(BLOOMSRV_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(bloomsrv GIT_REPOSITORY ${BLOOMSRV_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(bloomsrv)
else()
  find_package(bloomsrv REQUIRED)
endif()

add_executable(offline_filter offline_filter.cpp)
target_link_libraries(offline_filter PRIVATE bloomsrv::core)
