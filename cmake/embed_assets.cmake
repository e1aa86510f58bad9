# Turns each file of src/http/assets into a string in generated/embedded_assets.hpp.
file(GLOB_RECURSE assets CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/http/assets/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${assets})
set(strings "")
set(scripts "")
foreach(path IN LISTS assets)
  cmake_path(GET path FILENAME file_name)
  string(MAKE_C_IDENTIFIER ${file_name} name)
  if(file_name MATCHES "\\.js$")
    string(APPEND scripts "{\"${file_name}\", ${name}},\n")
  endif()
  file(READ ${path} text)
  string(REPLACE "@VERSION@" ${PROJECT_VERSION} text "${text}")
  string(APPEND strings "inline constexpr std::string_view ${name} = R\"asset(${text})asset\";\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/embedded_assets.hpp @ONLY CONTENT [[
#pragma once
#include <string_view>
#include <utility>
namespace bloomsrv::assets {
@strings@
inline constexpr std::pair<std::string_view, std::string_view> console_scripts[] = {@scripts@};
}
]])
