#include "core/bloom/bloom_filter.hpp"
#include "core/cuckoo/cuckoo_filter.hpp"
#include "core/filter_impl.hpp"
#include "core/frozen/frozen_filter.hpp"
#include "core/redisbloom/chain.hpp"
#include "core/redisbloom/imported_cuckoo.hpp"
#include "core/window/window_filter.hpp"

namespace bloomsrv {
namespace {

std::unique_ptr<Loader> make_any_cuckoo_loader(StoredHeader header) {
  const bool is_imported = header.settings.hash_function == HashFunction::murmur;
  return (is_imported ? redisbloom::make_cuckoo_loader : cuckoo::make_loader)(std::move(header));
}

FilterComponents create_any_cuckoo(MutationContext& context, Rules rules) {
  FilterComponents components = cuckoo::make_filter(context, rules);
  if (context.settings.hash_function == HashFunction::murmur)
    components.impl = make_filter(redisbloom::ImportedCuckoo{{}, 0, std::move(components.impl)});
  return components;
}

constexpr KindInfo kind_table[] = {
    {Kind::bloom, "bloom", 1, false, bloom::plan_first_layer, bloom::make_filter,
     bloom::make_loader},
    {Kind::window, "window", 2, false, window::plan_first_layer, window::make_filter,
     window::make_loader},
    {Kind::cuckoo, "cuckoo", 1, true, cuckoo::plan_first_layer, create_any_cuckoo,
     make_any_cuckoo_loader},
    {Kind::redisbloom, "redisbloom", 1, false, redisbloom::plan_bloom, redisbloom::create_bloom,
     redisbloom::make_bloom_loader},
    {Kind::frozen, "frozen", 1, false, frozen::plan_first_layer, nullptr, frozen::make_loader},
};

}  // namespace

const KindInfo* find_kind(Kind kind) {
  const auto* const found = std::ranges::find(kind_table, kind, &KindInfo::kind);
  return found != std::end(kind_table) ? found : nullptr;
}

Shape plan(const Settings& settings) {
  settings.validate();
  return find_kind(settings.resolved_kind())->plan(settings.resolved());
}

std::string_view name_of(Kind kind) { return find_kind(kind)->name; }

std::optional<Kind> kind_named(std::string_view name) {
  const auto* const found = std::ranges::find(kind_table, name, &KindInfo::name);
  return found != std::end(kind_table) ? std::optional(found->kind) : std::nullopt;
}

}  // namespace bloomsrv
