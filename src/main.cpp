#include <iostream>

#include "cli/command.hpp"

int main(int argc, char** argv) {
  try {
    return bloomsrv::cli::run_command_line(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "bloomsrv: " << error.what() << '\n';
    return bloomsrv::cli::get_failure_exit_code(argc, argv);
  }
}
