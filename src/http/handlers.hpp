#pragma once

#include "http/request_context.hpp"

// The request handlers, grouped by source file. routes.cpp maps methods and paths to them.
namespace bloomsrv::http {

// filter_handlers.cpp
void handle_create(RequestContext& context);
/// Creates the filter, or succeeds if it exists with the same settings.
void handle_ensure(RequestContext& context);
void handle_describe(RequestContext& context);
void handle_clear(RequestContext& context);
void handle_watch(RequestContext& context);
void handle_delete(RequestContext& context);
/// Deletes the filters under a prefix, or all.
void handle_delete_many(RequestContext& context);
void handle_set_ttl(RequestContext& context);
void handle_rename(RequestContext& context);
void handle_merge(RequestContext& context);
/// Reports the size that a filter would have, without creating it.
void handle_plan(RequestContext& context);

// list_handler.cpp
void handle_list(RequestContext& context);

// transfer_handlers.cpp
void handle_export(RequestContext& context);
void handle_import(RequestContext& context);
void handle_backup(RequestContext& context);
void handle_restore(RequestContext& context);

// item_handlers.cpp
void handle_add_item(RequestContext& context);
void handle_check_item(RequestContext& context);
void handle_remove_item(RequestContext& context);
void handle_remove_batch(RequestContext& context);
void handle_add_batch(RequestContext& context);
void handle_check_batch(RequestContext& context);

// claim_handlers.cpp
void handle_claim(RequestContext& context);
void handle_release(RequestContext& context);

// query_handler.cpp
/// Reports which of several filters hold each item.
void handle_query(RequestContext& context);

// multi_operation_handler.cpp
void handle_multi_operation(RequestContext& context);

// load_handler.cpp
/// Adds the items of a streamed file of any size.
void handle_load(RequestContext& context);

// source_handlers.cpp
/// Reports whether a value is available in a column of the source table.
void handle_source_check(RequestContext& context);
/// Inserts a row into the source table, unless one of its values is taken.
void handle_source_register(RequestContext& context);

// server_handlers.cpp
void handle_health(RequestContext& context);
void handle_readiness(RequestContext& context);
/// Reports the name, prefix and rights of the request's token.
void handle_access(RequestContext& context);
void handle_metrics(RequestContext& context);
/// Responds to a CORS preflight request from an allowed origin.
void handle_preflight(RequestContext& context);

// asset_handlers.cpp
void handle_openapi(RequestContext& context);
void handle_console_page(RequestContext& context);
void handle_console_script(RequestContext& context);
void handle_console_style(RequestContext& context);
void handle_console_icon(RequestContext& context);

}  // namespace bloomsrv::http
