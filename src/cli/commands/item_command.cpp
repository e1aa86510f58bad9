#include "cli/commands/item_command.hpp"

#include <malloc.h>

#include <CLI/App.hpp>
#include <format>
#include <utility>

#include "cli/io/interruption.hpp"
#include "cli/io/output.hpp"

namespace bloomsrv::cli {
namespace {

void declare_value_options(
    CLI::App& command, std::initializer_list<ValueOption> options,
    const std::function<void(const std::string& name, const std::string& value)>& on_value) {
  for (const ValueOption& option : options) {
    command
        .add_option_function<std::string>(
            format_flag_name(option.name),
            [on_value, name = option.name](const std::string& value) { on_value(name, value); },
            option.help)
        ->type_name(option.value_name);
  }
}

}  // namespace

items::ReadOptions ItemCommand::parse_read_options() const try {
  items::ReadOptions options{.is_for_command = true};
  for (const auto& [name, value] : read_options) options.set_option(name, value);
  // Rejects incompatible options before any read blocks.
  static_cast<void>(items::FileReader(options));
  return options;
} catch (const items::Error& error) {
  throw std::invalid_argument(std::string("--") + error.what());
}

ItemInput ItemCommand::open_input(bool accepts_any_line) const {
  items::ReadOptions options = parse_read_options();
  options.accepts_any_line = accepts_any_line;
  return {files, options};
}

ItemType ItemCommand::choose_item_type(const std::optional<http::Json>& replaced_filter) const {
  if (item_type) return *item_type;
  return replaced_filter ? get_item_type(*replaced_filter)
                         : parse_read_options().get_implied_item_type();
}

ItemType ItemCommand::resolve_item_type(const std::optional<http::Json>& filter) const {
  const ItemType type = choose_item_type(filter);
  if (!filter || type == get_item_type(*filter)) return type;
  throw std::invalid_argument(
      std::format("the filter exists, and its item_type is \"{}\"; load --replace makes a new one",
                  name_of(get_item_type(*filter))));
}

CLI::App& declare_client_command(CLI::App& app, Action& selected_action, const std::string& name,
                                 const std::string& summary, const std::string& example,
                                 Location& location, std::function<int()> run) {
  CLI::App& command = *app.add_subcommand(name, summary);
  command.footer("Example:\n  " + example);
  command
      .add_option("--ca-file", location.ca_file,
                  "The certificates to trust for https (the system's)")
      ->type_name("PATH");
  CLI::Option* const certificate =
      command.add_option("--cert-file", location.cert_file, "A PEM client certificate for TLS")
          ->type_name("PATH");
  command.add_option("--key-file", location.key_file, "Its private key, if not in that file")
      ->type_name("PATH")
      ->needs(certificate);
  command.callback([&selected_action, run = std::move(run)] {
    selected_action = {[run](const Options&) {
                         reserve_standard_descriptors();
                         install_stop_handlers();
                         // Reuse request buffers from the heap, to avoid mapping pages for each
                         // request.
                         mallopt(M_MMAP_THRESHOLD, 4 << 20);
                         mallopt(M_TRIM_THRESHOLD, 16 << 20);
                         try {
                           return run();
                         } catch (const OutputClosed&) {
                           return 0;
                         } catch (const Interrupted&) {
                           return 128 + stop_signal;
                         }
                       },
                       false};
  });
  return command;
}

CLI::App& declare_filter_command(CLI::App& app, Action& selected_action, const std::string& name,
                                 const std::string& summary, const std::string& example,
                                 Location& target, std::function<int()> run) {
  CLI::App& command =
      declare_client_command(app, selected_action, name, summary, example, target, std::move(run));
  command
      .add_option("--token-file", target.token_file,
                  "A file with the server's token, in place of BLOOMSRV_TOKEN")
      ->type_name("PATH");
  return command;
}

void declare_target(CLI::App& command, Location& target) {
  command
      .add_option("TARGET", target.url_or_path,
                  "http(s)://HOST:PORT/filters/NAME, or a filter file")
      ->required()
      ->type_name("");
}

void declare_settings(CLI::App& command, BuildCommand& build,
                      std::initializer_list<ValueOption> options) {
  declare_value_options(command, options,
                        [&build](const std::string& name, const std::string& value) {
                          // A seed is text even if all its digits are decimal.
                          build.explicit_settings[name] =
                              name == "seed" ? http::Json(value) : http::parse_field_value(value);
                        });
}

void declare_item_type(CLI::App& command, ItemCommand& options) {
  declare_value_options(
      command,
      {{"item_type", "TYPE",
        "For a new filter: bytes, text, hex, hostname, domain or ip (what the format implies)"}},
      [&options](const std::string&, const std::string& value) {
        options.item_type = find_item_type(value);
        if (!options.item_type)
          throw std::invalid_argument(
              "--item-type must be bytes, text, hex, hostname, domain or ip");
      });
}

void declare_input(CLI::App& command, ItemCommand& options) {
  command.add_option("FILE", options.files, "Plain or packed files; - or none for standard input")
      ->type_name("");
  declare_value_options(
      command,
      {
          {"format", "NAME",
           "lines, csv, jsonl, json, list, hosts, adblock, dnsmasq, unbound or rpz"},
          {"column", "COLUMN",
           "A number from 1, a header's name, or a JSON key with dots for nesting"},
          {"delimiter", "CHAR",
           "One character, tab or space (the one of , ; and tab that the rows have)"},
          {"comment", "TEXT", "Skip lines that start with this"},
          {"skip", "COUNT", "Skip this many lines at the start of each file"},
          {"charset", "NAME",
           "A name that iconv knows, or raw (UTF-8, or what a byte order mark says)"},
          {"encoding", "NAME", "hex or base64, for binary items"},
      },
      [&options](const std::string& name, const std::string& value) {
        options.read_options[name] = value;
      });
  command.add_flag_function(
      "--trim",
      [&options](std::int64_t count) {
        options.read_options["trim"] = count > 0 ? "true" : "false";
      },
      "Drop white space around each item");
  command.add_flag_callback(
      "--skip-invalid", [&options] { options.read_options["skip_invalid"] = "true"; },
      "Skip rows that are malformed, or invalid for the item type");
}

}  // namespace bloomsrv::cli
