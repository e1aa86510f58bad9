#pragma once

#include <cassert>
#include <memory_resource>

#include "core/format/bytes.hpp"
#include "operations/claims.hpp"
#include "operations/mutation.hpp"
#include "util/huge_pages.hpp"

// The byte layout of mutations, for mutation_codec.cpp and record_replay.cpp only.
//
// records  := (mutation* end)*
// mutation := tag fields
namespace bloomsrv::storage::encoding {

using namespace engine;

enum class Tag : std::uint8_t {
  end = 0,
  clear = 3,
  set_memory_limit = 6,
  expire = 9,
  rename = 10,
  merge = 11,
  tick = 13,
  create = 15,
  item_mutation = 16,
  import = 17,
  delete_one = 18,
  delete_all = 19,
  conditional_import = 22,
  clock_update = 28,
  resume_bulk = 29,
  release_claim = 32,
  watch = 33,

  // These have no fields, and say how the mutations of their record are applied.
  transaction = 30,
  incremental = 31,

  // Only format 2 wrote this.
  old_clock_reading = 14,

  // Only format 1 wrote these.
  old_create = 1,
  old_add = 2,
  old_delete_one = 4,
  old_delete_all = 5,
  old_guard = 7,
  old_tick = 8,
  old_import = 12,
};

// Stored in one byte with Expire::conditions.
inline constexpr std::uint8_t date_flag = 16;
inline constexpr std::uint8_t follows_clock_flag = 32;

// Stored in one byte of an ItemMutation. `ttl_flag` requires `creates_flag`.
inline constexpr std::uint8_t creates_flag = 1;
inline constexpr std::uint8_t ttl_flag = 2;
inline constexpr std::uint8_t skips_invalid_flag = 4;

// A key scheme's item type is stored in one byte with its hash function, in the upper bits.
inline constexpr int item_type_shift = 4;

/// Writes the parts of mutations that are not plain fields. MutationReader has the same functions.
struct MutationWriter : ByteWriter {
  static void validate(const auto&) {}
  static void validate_claim(const ItemMutation&) {}

  /// A stored 0 means no expiry.
  void transfer_ttl(std::optional<std::chrono::milliseconds> ttl) {
    assert(!ttl || ttl->count() != 0);
    (*this)(ttl ? Time{ttl->count()} : 0);
  }

  void transfer_expiry(const Expire& expire) {
    Time time = never;
    std::uint8_t flags = expire.conditions;
    if (const auto* const ttl = std::get_if<std::chrono::milliseconds>(&expire.expiry))
      time = ttl->count();
    if (const auto* const date = std::get_if<ExpiryDate>(&expire.expiry)) {
      time = date->date.count();
      flags |= date_flag | (date->follows_clock ? follows_clock_flag : 0);
    }
    (*this)(time, flags);
  }

  template <typename T>
  const T* transfer_optional(const std::optional<T>& value) {
    (*this)(static_cast<std::uint8_t>(value.has_value()));
    return value ? &*value : nullptr;
  }

  std::uint8_t transfer_flags(const ItemMutation& mutation) {
    const std::uint8_t flags = (mutation.if_missing ? creates_flag : 0) |
                               (mutation.if_missing && mutation.if_missing->ttl ? ttl_flag : 0) |
                               (mutation.options.skips_invalid ? skips_invalid_flag : 0);
    (*this)(flags);
    return flags;
  }

  void transfer_items(std::span<const HashedItems> hashed_items) {
    (*this)(static_cast<std::uint32_t>(hashed_items.front().hashes.size()),
            static_cast<std::uint8_t>(hashed_items.size()));
    for (const auto& [scheme, hashes] : hashed_items) {
      (*this)(static_cast<std::uint8_t>(std::to_underlying(scheme.function) |
                                        std::to_underlying(scheme.item_type) << item_type_shift),
              scheme.seed);
      // The spare bytes keep the end of the record from causing another reallocation.
      reserve_additional(out, hashes.size_bytes() + 64);
      if (!hashes.empty())
        out.append(reinterpret_cast<const char*>(hashes.data()), hashes.size_bytes());
    }
  }
};

struct MutationReader : ByteReader {
  static void validate(Time time) { validate_stored_time(time); }
  static void validate(const ItemMutation& update) {
    if (update.action > ItemMutation::Action::claim || update.family > Family::cuckoo) {
      throw NewerFormat("a mutation of an unknown type");
    }
  }

  static void validate_claim(const ItemMutation& claim) {
    if (!is_valid_claim_id(claim.claim_id) || claim.lease_ms == 0 ||
        claim.lease_ms > max_lease_ms || claim.if_missing)
      throw FormatError("a claim has an invalid id or lease, or creates a filter");
  }

  static void validate(const ClockUpdate& update) {
    if (update.cause > ClockUpdate::Cause::confirmation)
      throw NewerFormat("a mutation of an unknown type");
  }

  static void validate(const Settings& settings) {
    if (settings.kind == Kind::frozen)
      throw FormatError("a record creates a frozen filter, which only an import can do");
  }
  static void validate(const Import& import) {
    if (import.if_present > Import::IfPresent::merge)
      throw NewerFormat("a mutation of an unknown type");
  }

  void transfer_ttl(std::optional<std::chrono::milliseconds>& ttl) {
    const auto time = read_value<Time>();
    validate(time);
    if (time != 0) ttl.emplace(time);
  }

  void transfer_expiry(Expire& expire) {
    const auto time = read_value<Time>();
    const auto flags = read_value<std::uint8_t>();
    expire.conditions = flags & ~(date_flag | follows_clock_flag);
    if (time == never) return;
    validate(time);
    const std::chrono::milliseconds value(time);
    expire.expiry = (flags & date_flag) != 0 ? ExpiryDate{value, (flags & follows_clock_flag) != 0}
                                             : Expire::Expiry(value);
  }

  template <typename T>
  T* transfer_optional(std::optional<T>& value) {
    return read_value<std::uint8_t>() != 0 ? &value.emplace() : nullptr;
  }

  std::uint8_t transfer_flags(ItemMutation& mutation) {
    const auto flags = read_value<std::uint8_t>();
    if ((flags & ~(creates_flag | ttl_flag | skips_invalid_flag)) != 0)
      throw NewerFormat("a mutation of an unknown type");
    if ((flags & creates_flag) != 0) mutation.if_missing.emplace();
    mutation.options.skips_invalid = (flags & skips_invalid_flag) != 0;
    return flags;
  }

  void transfer_items(std::span<const HashedItems>& hashed_items) {
    const auto count = read_value<std::uint32_t>();
    const std::span schemes = allocate_array<HashedItems>(read_value<std::uint8_t>());
    if (schemes.empty()) throw FormatError("an item mutation has no hash list");
    for (auto& [scheme, hashes] : schemes) {
      const auto packed = read_value<std::uint8_t>();
      scheme = {static_cast<HashFunction>(packed % (1 << item_type_shift)),
                read_value<std::uint64_t>(), static_cast<ItemType>(packed >> item_type_shift)};
      if (scheme.item_type > ItemType::ip) throw NewerFormat("an item type");
      if (scheme.function != HashFunction::xxh3 && scheme.function != HashFunction::murmur)
        throw NewerFormat("a hash function");
      hashes = read_hashes(count);
    }
    hashed_items = schemes;
  }

  /// Returns a copy, because the hashes in a record are unaligned.
  std::span<const Hash> read_hashes(std::uint32_t count) {
    const std::string_view bytes = read_bytes(count * sizeof(Hash));
    const std::span hashes = allocate_array<Hash>(count);
    bytes.copy(reinterpret_cast<char*>(hashes.data()), bytes.size());
    return hashes;
  }

  template <typename T>
  std::span<T> allocate_array(std::size_t count) {
    T* const values = std::pmr::polymorphic_allocator<T>(&memory).allocate(count);
    std::uninitialized_default_construct_n(values, count);
    return {values, count};
  }

  /// Owns the arrays that the mutations of one record refer to.
  std::pmr::monotonic_buffer_resource memory{};
};

/// Writes the fields of `mutation` to a MutationWriter, or reads them from a MutationReader.
template <typename Io, typename Kind>
void transfer_mutation(Io& io, Kind& mutation) {
  using MutationType = std::remove_const_t<Kind>;
  if constexpr (std::is_same_v<MutationType, Create>) {
    io(mutation.name, mutation.id);
    io.transfer_ttl(mutation.ttl);
    transfer_settings(io, mutation.settings);
    io.validate(mutation.settings);
  } else if constexpr (std::is_same_v<MutationType, ItemMutation>) {
    io(mutation.name, mutation.action, mutation.family);
    io.validate(mutation);
    const std::uint8_t flags = io.transfer_flags(mutation);
    if (auto& spec = mutation.if_missing) {
      io(spec->id);
      transfer_settings(io, spec->settings);
      io.validate(spec->settings);
      if ((flags & ttl_flag) != 0) io.transfer_ttl(spec->ttl);
    }
    if (mutation.action == ItemMutation::Action::claim) {
      io(mutation.claim_id, mutation.lease_ms);
      io.validate_claim(mutation);
    }
    io.transfer_items(mutation.items);
  } else if constexpr (std::is_same_v<MutationType, ReleaseClaim>) {
    io(mutation.name, mutation.claim_id);
  } else if constexpr (std::is_same_v<MutationType, Clear> || std::is_same_v<MutationType, Watch>) {
    io(mutation.name);
  } else if constexpr (std::is_same_v<MutationType, Delete>) {
    io(mutation.name, mutation.prefix);
    if (auto* id = io.transfer_optional(mutation.fallback_id)) io(*id);
  } else if constexpr (std::is_same_v<MutationType, SetMemoryLimit>) {
    io(mutation.bytes);
  } else if constexpr (std::is_same_v<MutationType, Tick>) {
    io(mutation.now, mutation.reserved_bytes);
    io.validate(mutation.now);
  } else if constexpr (std::is_same_v<MutationType, ClockUpdate>) {
    serialize_reading(io, mutation.reading);
    io(mutation.cause);
    io.validate(mutation);
  } else if constexpr (std::is_same_v<MutationType, ResumeBulk>) {
    io(mutation.max_filter_count);
  } else if constexpr (std::is_same_v<MutationType, Expire>) {
    io(mutation.name);
    io.transfer_expiry(mutation);
  } else if constexpr (std::is_same_v<MutationType, Rename>) {
    io(mutation.name, mutation.to, mutation.replace);
  } else if constexpr (std::is_same_v<MutationType, Merge>) {
    io(mutation.name, mutation.from);
  } else if constexpr (std::is_same_v<MutationType, Import>) {
    io(mutation.id, mutation.if_present, mutation.extent);
    io.validate(mutation);
  } else {
    static_assert(std::is_same_v<MutationType, DeleteAll>);
    io(mutation.prefix);
  }
}

template <typename Kind, Tag tag>
struct MutationCodec {
  /// Each returns false if the mutation, or the tag, is not of this type.
  static bool write(MutationWriter& writer, const Mutation& mutation) {
    const auto* const kind = std::get_if<Kind>(&mutation);
    if (kind == nullptr) return false;
    writer(tag);
    transfer_mutation(writer, *kind);
    return true;
  }

  static bool read(MutationReader& reader, Tag found_tag, Mutation& mutation) {
    if (found_tag == tag) transfer_mutation(reader, mutation.emplace<Kind>());
    return found_tag == tag;
  }
};

/// An import with a precondition or an expiry option has a tag of its own, and those fields follow.
struct ImportCodec {
  static bool write(MutationWriter& writer, const Mutation& mutation) {
    const auto* const import = std::get_if<Import>(&mutation);
    if (import == nullptr) return false;
    const bool is_conditional = import->keeps_expiry || import->adopts_expiry ||
                                import->must_exist || import->expected_version;
    writer(is_conditional ? Tag::conditional_import : Tag::import);
    transfer_mutation(writer, *import);
    if (is_conditional) transfer_conditions(writer, *import);
    return true;
  }

  static bool read(MutationReader& reader, Tag found_tag, Mutation& mutation) {
    if (found_tag != Tag::import && found_tag != Tag::conditional_import) return false;
    Import& import = mutation.emplace<Import>();
    transfer_mutation(reader, import);
    if (found_tag == Tag::conditional_import) transfer_conditions(reader, import);
    return true;
  }

  static void transfer_conditions(auto& io, auto& import) {
    io(import.keeps_expiry, import.adopts_expiry, import.must_exist);
    if (auto* version = io.transfer_optional(import.expected_version)) io(*version);
  }
};

/// CheckNameFree is stored as a rename onto the same name, which replays with the same effect.
struct CheckNameFreeCodec {
  static bool write(MutationWriter& writer, const Mutation& mutation) {
    const auto* const check = std::get_if<CheckNameFree>(&mutation);
    return check != nullptr &&
           MutationCodec<Rename, Tag::rename>::write(writer, Rename{check->name, check->name});
  }
  static bool read(MutationReader& /*reader*/, Tag /*found_tag*/, Mutation& /*mutation*/) {
    return false;
  }
};

/// Dispatches to the codec for a mutation's type, or for a tag.
template <typename... Codecs>
struct CodecTable {
  static_assert(sizeof...(Codecs) == std::variant_size_v<Mutation>);

  static void write(MutationWriter& writer, const Mutation& mutation) {
    (Codecs::write(writer, mutation) || ...);
  }
  static bool read(MutationReader& reader, Tag tag, Mutation& mutation) {
    return (Codecs::read(reader, tag, mutation) || ...);
  }
};

using MutationCodecs =
    CodecTable<MutationCodec<ItemMutation, Tag::item_mutation>, MutationCodec<Tick, Tag::tick>,
               MutationCodec<Create, Tag::create>, MutationCodec<Clear, Tag::clear>,
               MutationCodec<Delete, Tag::delete_one>, MutationCodec<DeleteAll, Tag::delete_all>,
               MutationCodec<SetMemoryLimit, Tag::set_memory_limit>,
               MutationCodec<ClockUpdate, Tag::clock_update>,
               MutationCodec<ResumeBulk, Tag::resume_bulk>, MutationCodec<Expire, Tag::expire>,
               MutationCodec<Watch, Tag::watch>, MutationCodec<Rename, Tag::rename>,
               MutationCodec<Merge, Tag::merge>, ImportCodec, CheckNameFreeCodec,
               MutationCodec<ReleaseClaim, Tag::release_claim>>;

}  // namespace bloomsrv::storage::encoding
