#include <CLI/App.hpp>

#include "cli/command.hpp"
#include "cli/io/target.hpp"
#include "http/filter_json.hpp"

namespace bloomsrv::cli {
namespace {

std::string format_plan(const CLI::App& command) {
  http::Json fields = http::Json::object();
  for (const std::string_view field : http::plan_fields) {
    for (const std::string& text : command[format_flag_name(field)]->results()) {
      fields[std::string(field)] = http::parse_field_value(text);
    }
  }
  return http::format_json(http::describe_plan(parse_settings(fields, http::read_settings))) + "\n";
}

}  // namespace

void declare_plan(CLI::App& app, Action& selected_action) {
  CLI::App& plan = *app.add_subcommand("plan", "Print the size that a filter would have");
  for (const std::string_view field : http::plan_fields)
    plan.add_option(format_flag_name(field))->type_name("VALUE");
  plan.callback([&] {
    selected_action = {[&plan](const Options&) { return print_text(format_plan(plan)); }, false};
  });
}

}  // namespace bloomsrv::cli
