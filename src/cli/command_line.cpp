#include <CLI/CLI.hpp>
#include <boost/algorithm/string.hpp>
#include <cstdlib>
#include <format>

#include "cli/command.hpp"
#include "server/flags.hpp"
#include "server/option_values.hpp"

namespace bloomsrv::cli {
namespace {

/// Returns "BLOOMSRV_MAX_MEMORY" for the `flag` "--max-memory".
std::string format_variable_name(const std::string& flag) {
  return "BLOOMSRV_" + boost::to_upper_copy(boost::replace_all_copy(flag.substr(2), "-", "_"));
}

void declare_flag(CLI::App& app, const Flag& flag) {
  const std::string names = (flag.name == "port" ? "-p," : "") + format_flag_name(flag.name);
  if (flag.value_name == nullptr) {
    app.add_flag(names)->description(flag.help);
  } else {
    app.add_option(names)->description(flag.help)->type_name(flag.value_name)->take_all();
  }
}

// Sets `flag` in `options` from the command line or else from its environment variable, and in that
// case appends it to `flags_from_environment`. CLI11 can read variables itself, but then an invalid
// value breaks --help or is silently ignored.
void apply_flag(const CLI::App& app, std::span<const char* const> arguments, const Flag& flag,
                Options& options, std::vector<std::string>& flags_from_environment) {
  std::string source = format_flag_name(flag.name);
  std::vector<std::string> values = app[source]->results();
  // CLI11 parses the next option as the value if the value is missing, as with an unset shell
  // variable.
  if (std::ranges::any_of(values, [&](const std::string& value) {
        return value.starts_with("--") && !std::ranges::contains(arguments, source + "=" + value);
      })) {
    throw std::invalid_argument(source + ": expected a value, and not another option");
  }
  if (flag.kind != Flag::Kind::list &&
      std::ranges::adjacent_find(values, std::not_equal_to()) != values.end()) {
    throw std::invalid_argument(source + " is given twice, with different values");
  }
  if (values.empty()) {
    source = format_variable_name(source);
    const char* const variable = std::getenv(source.c_str());
    if (variable == nullptr) return;
    const std::string_view value = variable;
    if (value.empty() && flag.kind != Flag::Kind::safeguard) return;
    // Kubernetes sets BLOOMSRV_PORT=tcp://… beside a Service named bloomsrv.
    if (flag.name.ends_with("port") && value.starts_with("tcp://")) return;
    values.emplace_back(value);
    flags_from_environment.push_back(format_flag_name(flag.name));
  }
  try {
    if (flag.kind == Flag::Kind::list && app[format_flag_name(flag.name)]->empty())
      values = parse_list(values.front());
    for (const std::string& value : values) flag.set_option(options, value);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(std::format("{}: {}", source, error.what()));
  }
}

/// Throws if a command-line flag has no effect in the selected storage mode. Environment variables
/// are exempt, because a container image sets them for every mode.
void reject_unused_flags(const CLI::App& app, const Options& options) {
  for (const char* flag : {"--data-dir", "--sync", "--snapshot-after"}) {
    if (options.in_memory && app.count(flag) != 0) {
      throw std::invalid_argument(std::format("give --in-memory or {}, not both", flag));
    }
  }
  if (!options.cluster_url.empty() && app.count("--sync") != 0 &&
      options.sync == storage::SyncPolicy::second) {
    throw std::invalid_argument("give --cluster-url or --sync second, not both");
  }
}

/// Returns `error` plus a note for each flag that it names and that was set by an environment
/// variable.
std::string append_variable_names(const std::string& error,
                                  const std::vector<std::string>& flags_from_environment) {
  std::vector<std::string> words;
  boost::split(words, error, !(boost::is_lower() || boost::is_any_of("-")));
  std::string message = error;
  for (const std::string& flag : flags_from_environment) {
    if (!std::ranges::contains(words, flag)) continue;
    message += std::format("; {} is from {}", flag, format_variable_name(flag));
  }
  return message;
}

/// Parses the arguments into `app`. Returns the text to print for --help or --version, and
/// otherwise std::nullopt.
std::optional<std::string> parse_arguments(CLI::App& app, int argc, const char* const* argv) try {
  app.parse(argc, argv);
  return std::nullopt;
} catch (const CLI::CallForHelp&) {
  return app.help();
} catch (const CLI::CallForVersion& version) {
  return std::string(version.what()) + "\n";
} catch (const CLI::ExtrasError&) {
  // CLI11 would quote them all, and the value of a misspelt option may be a secret.
  const std::string first = app.remaining(true).at(0);
  throw std::invalid_argument(
      first.starts_with("--")
          ? std::format("{} is not an option; see --help", first.substr(0, first.find('=')))
          : "an argument is neither an option, its value nor a subcommand; see --help");
}

}  // namespace

std::string format_flag_name(std::string_view name) {
  return "--" + boost::replace_all_copy(std::string(name), "_", "-");
}

int run_command_line(int argc, const char* const* argv) {
  CLI::App app("A Bloom filter server. With no subcommand, it serves.", "bloomsrv");
  app.footer(
      "Each option has a variable, as --max-memory has BLOOMSRV_MAX_MEMORY. The flag takes "
      "precedence.");
  app.set_version_flag("--version", "bloomsrv " BLOOMSRV_VERSION);
  app.require_subcommand(0, 1);
  for (const Flag& flag : get_flags()) declare_flag(app, flag);
  Action action{run_server};
  for (const auto declare_subcommand :
       {declare_load, declare_freeze, declare_remove, declare_grep, declare_dedupe, declare_info,
        declare_copy, declare_plan, declare_verify, declare_health, declare_source}) {
    declare_subcommand(app, action);
  }
  if (const std::optional text = parse_arguments(app, argc, argv)) return print_text(*text);

  Options options;
  if (!action.uses_options) return action.run(options);
  std::vector<std::string> flags_from_environment;
  for (const Flag& flag : get_flags())
    apply_flag(app, {argv, argv + argc}, flag, options, flags_from_environment);
  try {
    if (app.get_subcommands().empty()) reject_unused_flags(app, options);
    finalize_options(options);
    return action.run(options);
  } catch (const std::bad_alloc&) {
    throw std::runtime_error("the system has too little memory for this process");
  } catch (const std::exception& error) {
    throw std::runtime_error(append_variable_names(error.what(), flags_from_environment));
  }
}

}  // namespace bloomsrv::cli
