#include "support/resp_test.hpp"
#include "support/transaction_probe.hpp"

namespace bloomsrv::testing {
namespace {

using RespIsolation = RespTest;

INSTANTIATE_FOR_STORES(RespIsolation, all_stores);

TEST_P(RespIsolation, LookupNeverSeesPartOfTransaction) {
  EXPECT_EQ(count_lookups_inside_transactions(daemon->get_resp_port(), daemon->get_resp_port()), 0);
}

}  // namespace
}  // namespace bloomsrv::testing
