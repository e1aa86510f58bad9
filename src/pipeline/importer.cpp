#include "pipeline/importer.hpp"

#include "operations/identity.hpp"

namespace bloomsrv::engine {

namespace {
struct OutOfScope {};
}  // namespace

Importer::Importer(Store& store, Scope scope)
    : store_(store),
      scope_(scope),
      reservation_(store),
      first_id_(make_random_id()),
      builder_(first_id_, *this) {
  builder_.get_wall_time = [&store] { return store.get_wall_time(); };
  backup_.emplace(builder_);
}

Importer::Importer(Store& store, std::string_view name) : Importer(store, Scope()) {
  backup_.reset();
  builder_.begin_filter(name, never);
}

void Importer::begin_filter(std::string_view name) {
  name_ = name;
  if (!scope_.contains(name)) throw OutOfScope();
  if (name_in_use_.empty() && store_.get_catalog().find(name)) name_in_use_ = name;
}

template <typename Action>
std::expected<std::invoke_result_t<Action>, OperationResult> Importer::catch_errors(Action action) {
  try {
    return action();
  } catch (const FormatError& error) {
    return std::unexpected(OperationResult{Status::invalid_file, name_}.with_detail(
        &ResultDetails::text, error.what()));
  } catch (const OutOfScope&) {
    return std::unexpected(OperationResult{Status::forbidden, name_});
  } catch (const OverBudget&) {
    return std::unexpected(OperationResult{Status::over_memory_limit, name_});
  } catch (const std::bad_alloc&) {
    return std::unexpected(OperationResult{Status::out_of_memory, name_});
  }
}

std::expected<std::size_t, OperationResult> Importer::feed(std::string_view bytes) {
  return catch_errors([&] {
    // A write that was already queued, or that another replica received, ignored the reservation.
    if (!reservation_.is_within_limit()) throw OverBudget();
    if (backup_) return backup_->read(bytes);
    builder_.write_data(bytes);
    return bytes.size();
  });
}

std::expected<Import, OperationResult> Importer::finish(Import::IfPresent if_present) {
  return catch_errors([&] {
    backup_ ? static_cast<void>(backup_->finish()) : builder_.end_filter();
    Import mutation{first_id_, if_present, builder_.finish()};
    mutation.reservation = &reservation_;
    mutation.is_restore = backup_.has_value();
    return mutation;
  });
}

}  // namespace bloomsrv::engine
