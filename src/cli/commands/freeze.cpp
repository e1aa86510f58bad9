#include <CLI/App.hpp>

#include "bloomsrv/frozen_builder.hpp"
#include "cli/commands/item_command.hpp"
#include "cli/commands/replacement.hpp"
#include "cli/io/interruption.hpp"
#include "cli/io/item_transfer.hpp"
#include "cli/io/output.hpp"
#include "cli/io/progress_bar.hpp"
#include "http/filter_json.hpp"
#include "server/system_limits.hpp"

namespace bloomsrv::cli {
namespace {

using http::Json;

/// Adds the items to a FrozenBuilder, and leaves the answers unset.
class FrozenBuilderSink final : public ItemSink {
 public:
  explicit FrozenBuilderSink(FrozenBuilder& builder) : builder_(builder) {}

  void submit_batch(ItemOperation, std::span<const std::string_view> items, std::span<Answer>,
                    bool) override {
    builder_.add(items);
  }
  void receive_answers(std::span<Answer>) override {}
  [[nodiscard]] bool is_local() const override { return true; }

 private:
  FrozenBuilder& builder_;
};

/// A filter keeps its rate and its seed when it is replaced, so a list that has not changed
/// gives the same file, and the same ETag.
FrozenBuilder::Options make_builder_options(const BuildCommand& freeze,
                                            const Replacement& replacement) {
  Json fields{{"item_count", 1},
              {"false_positive_rate", FrozenBuilder::Options().false_positive_rate}};
  fields.update(replacement.get_inherited_fields());
  fields.update(freeze.explicit_settings);
  const Settings settings = parse_settings(fields);
  FrozenBuilder::Options options{settings.false_positive_rate, settings.seed,
                                 get_usable_cpu_count()};
  options.item_type = settings.item_type;
  return options;
}

int run_freeze(const BuildCommand& freeze) {
  ItemInput input = freeze.open_input();
  const std::unique_ptr<Target> target = open_target(freeze.target, true);
  Replacement replacement(*target, freeze);
  if (replacement.get_old_filter() && !freeze.replace)
    throw std::runtime_error(
        "the filter exists, and a frozen filter cannot be extended; --replace replaces it");
  const FrozenBuilder::Options options = make_builder_options(freeze, replacement);
  input.set_item_type(options.item_type);
  FrozenBuilder builder(options);
  FrozenBuilderSink sink(builder);
  ItemTransfer transfer(input, sink, ItemOperation::add);
  transfer.run();
  Json summary = transfer.make_summary("added");
  {
    ProgressBar progress(transfer.get_item_count(), true);
    summary["added"] = builder.build([&](double fraction) {
      throw_if_interrupted();
      progress.show_count(
          static_cast<std::uint64_t>(fraction * static_cast<double>(transfer.get_item_count())),
          "items built");
    });
  }
  replacement.commit(
      [&](std::string& chunk, bool is_first) {
        throw_if_interrupted();
        return builder.write(chunk, is_first);
      },
      summary["added"]);
  return print_change_summary(summary);
}

}  // namespace

void declare_freeze(CLI::App& app, Action& selected_action) {
  const auto freeze = std::make_shared<BuildCommand>();
  CLI::App& command = declare_filter_command(
      app, selected_action, "freeze",
      "Build a filter that takes no more items, in a quarter less memory",
      "bloomsrv freeze http://localhost:3000/filters/blocked list.txt.gz --replace", freeze->target,
      [freeze] { return run_freeze(*freeze); });
  declare_target(command, freeze->target);
  declare_input(command, *freeze);
  declare_item_type(command, *freeze);
  declare_replace_flags(command, *freeze, "Swap it in for the filter that is there");
  declare_settings(
      command, *freeze,
      {{"false_positive_rate", "RATE", "The rate never to exceed (0.001)"},
       {"seed", "HEX", "16 hex digits. The same items and seed give the same file (random)"}});
}

}  // namespace bloomsrv::cli
