#pragma once

#include <gtest/gtest.h>

#include <array>
#include <string>

#if BLOOMSRV_POSTGRES
#include "support/database.hpp"
#endif

namespace bloomsrv::testing {

enum class StoreKind { memory, disk, cluster };

inline void PrintTo(StoreKind kind, std::ostream* out) {
  *out << std::array{"memory", "disk", "cluster"}.at(static_cast<std::size_t>(kind));
}

inline constexpr std::array memory_store_only{StoreKind::memory};
inline constexpr std::array local_stores{StoreKind::memory, StoreKind::disk};

#if BLOOMSRV_POSTGRES
inline constexpr std::array all_stores{StoreKind::memory, StoreKind::disk, StoreKind::cluster};

/// Drops the cluster in the database that this process's tests share, and returns its URL.
inline std::string reset_shared_database() {
  static const Database database;
  database.execute("DROP SCHEMA IF EXISTS bloomsrv CASCADE");
  return database.get_application_url();
}
#else
inline constexpr std::array all_stores = local_stores;

inline std::string reset_shared_database() { throw std::logic_error("built without PostgreSQL"); }
#endif

}  // namespace bloomsrv::testing

/// Runs each test of `suite` once for each StoreKind in `stores`, as Store/SUITE.TEST/KIND.
#define INSTANTIATE_FOR_STORES(suite, stores)                         \
  INSTANTIATE_TEST_SUITE_P(Store, suite, ::testing::ValuesIn(stores), \
                           ::testing::PrintToStringParamName())
