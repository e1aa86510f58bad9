#include "storage/journal/mutation_codec.hpp"

#include "storage/journal/mutation_encoding.hpp"

namespace bloomsrv::storage {

using encoding::MutationCodecs;
using encoding::MutationReader;
using encoding::MutationWriter;
using encoding::Tag;

void write_record(const engine::BatchExecutor& executor, std::string& out) {
  if (!executor.has_writes()) return;
  MutationWriter writer{{out}};
  if (executor.has_transaction()) writer(Tag::transaction);
  if (executor.is_incremental()) writer(Tag::incremental);
  for (const Mutation& mutation : executor.get_mutations()) MutationCodecs::write(writer, mutation);
  writer(Tag::end);
}

void write_record(const Mutation& mutation, std::string& out) {
  MutationWriter writer{{out}};
  MutationCodecs::write(writer, mutation);
  writer(Tag::end);
}

Mutation read_mutation(std::string_view record) {
  MutationReader reader{{record}};
  Mutation mutation;
  if (!MutationCodecs::read(reader, reader.read_value<Tag>(), mutation))
    throw NewerFormat("a mutation of an unknown type");
  return mutation;
}

bool starts_with_tick(std::string_view records) {
  return records.starts_with(static_cast<char>(Tag::tick));
}

}  // namespace bloomsrv::storage
