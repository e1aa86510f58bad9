#include "engine/reads.hpp"

#include "engine/listing.hpp"
#include "operations/key_pattern.hpp"
#include "operations/names.hpp"

namespace bloomsrv::engine {
namespace {

/// Defines what each Read does.
struct ReadVisitor {
  OperationResult operator()(const Lookup& lookup) const {
    return perform_lookup(lookup, store.get_catalog(), chunk);
  }

  OperationResult operator()(const Query& query) const {
    return perform_query(query, store.get_catalog(), chunk);
  }

  OperationResult operator()(const CountCopies& request) const {
    const EntryPointer entry = store.get_catalog().find(request.name);
    if (!entry) return {Status::not_found, request.name};
    try {
      return {
          .name = request.name,
          .copy_count = entry->filter.count(chunk.items.front(), store.get_catalog().get_time())};
    } catch (const InvalidItem&) {
      return {.status = Status::invalid_item, .item_type = entry->filter.settings().item_type};
    }
  }

  OperationResult operator()(const Describe& describe) const {
    const EntryPointer entry = store.get_catalog().find(describe.name);
    if (!entry) return {Status::not_found, describe.name};
    if (!is_in_family(describe.family, entry->filter)) return {Status::wrong_family, describe.name};
    // Read first, so that a concurrent update cannot give older stats a newer version.
    const std::uint64_t version = entry->get_version();
    FilterInfo info = make_filter_info(*entry, describe.depth, store.get_elapsed_time());
    info.version = version;
    if (const Time expires_at = entry->expires_at; expires_at != never)
      info.expiry_date = store.get_catalog().get_expiry_date(*entry, expires_at);
    return OperationResult{Status::ok, describe.name}.with_detail(&ResultDetails::filter,
                                                                  std::move(info));
  }

  OperationResult operator()(const BeginExport& request) const {
    EntryPointer entry = store.get_catalog().find(request.name);
    if (!entry) return {Status::not_found, request.name};
    return OperationResult{Status::ok, request.name}.with_detail(
        &ResultDetails::stream, store.begin_export(std::move(entry), request.is_dense));
  }

  OperationResult operator()(const BeginBackup& request) const {
    return OperationResult().with_detail(
        &ResultDetails::stream,
        store.begin_backup([pattern = KeyPattern(request.pattern),
                            prefix = request.prefix](std::string_view name) {
          return name.starts_with(prefix) && pattern.matches(name_to_key(name));
        }));
  }

  OperationResult operator()(const ReadDump& request) const {
    const EntryPointer entry = store.get_catalog().find(request.name);
    if (!entry) return {Status::not_found, request.name};
    if (!is_in_family(request.family, entry->filter)) return {Status::wrong_family, request.name};
    if (entry->filter.kind() != Kind::redisbloom)
      return request.iterator == 0 ? (*this)(BeginExport{request.name}) : OperationResult();
    OperationResult result{.name = request.name, .details = std::make_unique<ResultDetails>()};
    result.details->next_iterator =
        FilterInternals::append_dump_chunk(entry->filter, request.iterator, result.details->text);
    return result;
  }

  OperationResult operator()(const List& list) const {
    return OperationResult().with_detail(
        &ResultDetails::list,
        to_listed_filters(list.from_id
                              ? list_prefix_by_id(store, list.prefix, *list.from_id, list.limit)
                              : store.list({}, list.limit, list.prefix)));
  }

  OperationResult operator()(const CountFilters& request) const {
    return OperationResult().with_detail(&ResultDetails::filter_count,
                                         count_prefix(store, request.prefix));
  }

  StoreState& store;
  const ItemChunk& chunk;
};

}  // namespace

OperationResult perform_read(const Read& read, StoreState& store, const ItemChunk& chunk) {
  return std::visit(ReadVisitor{store, chunk}, read);
}

std::vector<ListedFilter> to_listed_filters(std::vector<NamedEntry> page) {
  std::vector<ListedFilter> list;
  list.reserve(page.size());
  for (NamedEntry& filter : page) {
    list.push_back({std::move(filter.name), filter.entry->id, filter.entry->filter.kind()});
  }
  return list;
}

}  // namespace bloomsrv::engine
