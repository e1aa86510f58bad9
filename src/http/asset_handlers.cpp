#include "embedded_assets.hpp"
#include "http/handlers.hpp"

namespace bloomsrv::http {
namespace {

constexpr std::string_view asset_headers =
    "Cache-Control: no-cache\r\n"
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'\r\n"
    "X-Content-Type-Options: nosniff\r\n";

void send_asset(RequestContext& context, std::string_view content_type, std::string_view body) {
  context.download = std::make_unique<BufferedDownload>(
      content_type, [body] { return std::string(body); }, asset_headers);
}

}  // namespace

void handle_openapi(RequestContext& context) {
  context.download = std::make_unique<BufferedDownload>(
      json_content_type, [] { return std::string(assets::openapi_json); });
}

void handle_console_page(RequestContext& context) {
  send_asset(context, "text/html; charset=utf-8", assets::index_html);
}
void handle_console_script(RequestContext& context) {
  for (const auto& [name, text] : assets::console_scripts) {
    if (name == context.filter_name)
      return send_asset(context, "text/javascript; charset=utf-8", text);
  }
  throw Error{404, "The console has no such script"};
}
void handle_console_style(RequestContext& context) {
  send_asset(context, "text/css; charset=utf-8", assets::console_css);
}
void handle_console_icon(RequestContext& context) {
  send_asset(context, "image/svg+xml", assets::icon_svg);
}

}  // namespace bloomsrv::http
