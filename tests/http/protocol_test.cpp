#include <random>

#include "engine/memory_store.hpp"
#include "http/session.hpp"
#include "support/apis.hpp"
#include "support/daemon_test.hpp"

namespace bloomsrv::testing {
namespace {

using Protocol = DaemonTest;

const std::string chunked_header = "Transfer-Encoding: chunked\r\n";

/// Returns a session's output, without dates and ids, when `requests` arrives in chunks of at most
/// `max_chunk_size` bytes.
std::string serve_in_chunks(std::string_view requests, std::size_t max_chunk_size, unsigned seed) {
  engine::MemoryStore store(1 << 20, 1);
  Apis apis(store);
  http::Session session(apis.http, [] {});
  net::InputBuffer input(requests.size());
  std::mt19937 random(seed);
  std::string output;
  while (!requests.empty()) {
    const std::size_t size =
        requests.copy(input.prepare_write().data(), max_chunk_size - random() % max_chunk_size);
    input.commit(size);
    requests.remove_prefix(size);
    EXPECT_EQ(session.process_input(input, output), net::NextAction::read_input) << output;
  }
  for (const std::string varying : {"Date: ", R"("id":)"}) {
    for (std::size_t offset = 0; (offset = output.find(varying)) != std::string::npos;)
      output.erase(offset, 42 - (varying[0] == 'D' ? 5 : 0));
  }
  return output;
}

TEST(Framing, ResponsesAreIndependentOfInputChunking) {
  const std::string requests =
      format_request("PUT", "/filters/f", R"({"item_count":99,"hash_count":20})") + "\r\n" +
      format_request("POST", "/filters/f/add", {}, chunked_header) +
      "3;x=y\r\na\nb\r\n2\r\nb\n\r\n0\r\nOrigin: http://trailers.example\r\n\r\n" +
      format_request("POST", "/filters/f/items", {}, chunked_header) + "0\r\n\r\n" +
      format_request("PUT", "/filters/f/load", {}, chunked_header) +
      "5\r\n\xef\xbb\xbf"
      "c\r\r\n3\r\n\n\xc3\xa9\r\n0\r\n\r\n" +
      format_request("POST", "/nowhere", "GET /healthz HTTP/1.1\r\n\r\n") +
      format_request("GET", "/filters/f/items?item=a") +
      format_request("HEAD", "/filters/f/items?item=a") +
      format_request("POST", "/filters/f/check", "bb\nc\né\nb");
  const std::string unsplit_output = serve_in_chunks(requests, 1 << 20, 0);
  EXPECT_THAT(unsplit_output, ::testing::EndsWith(R"({"contains":[true,true,true,false]})"));
  for (unsigned seed = 0; seed < 300; ++seed) {
    ASSERT_EQ(serve_in_chunks(requests, 1 + seed % 60, seed), unsplit_output) << seed;
  }
}

// Requests that arrive together take the HeadPattern fast path. With one-byte chunks, none does.
TEST(Framing, RepeatedHeadFastPathMatchesFullParse) {
  std::string requests =
      format_request("PUT", "/filters/f", R"({"item_count":99,"hash_count":20})");
  for (const char* method : {"POST", "GET", "HEAD"}) {
    for (const char* query :
         {"item=a", "item=a%20b+c", "item=61&encoding=hex", "item=%zz", "item=\xc3\xa9\"", "",
          "item=0123456789012345678901234567890123456789", "other=1", "item=a&item=b", "item="}) {
      requests += format_request(method, std::string("/filters/f/items?") + query);
    }
  }
  requests += format_request("GET", "/filters/f/items?item=a") +
              format_request("GET", "/filters/g/items?item=a") +
              format_request("GET", "/filters/g/items?item=b", {}, "Origin: http://x.example\r\n");
  const std::string unsplit_output = serve_in_chunks(requests, 1 << 20, 0);
  EXPECT_THAT(unsplit_output, ::testing::HasSubstr("Item 'a b c' may have been seen"));
  EXPECT_EQ(unsplit_output, serve_in_chunks(requests, 1, 0));
}

INSTANTIATE_FOR_STORES(Protocol, local_stores);

TEST_P(Protocol, InvalidQueryAfterValidOneIsRejected) {
  for (const std::string& bad : std::vector<std::string>{"a#b", "a\x7f", "a\tb", "a b",
                                                         std::string(http::max_head_bytes, 'a')}) {
    Client pipelining(daemon->get_port());
    pipelining.send(format_request("GET", "/filters/none/items?item=a") +
                    format_request("GET", "/filters/none/items?item=" + bad));
    EXPECT_EQ(pipelining.receive_response().status, 404);
    EXPECT_EQ(pipelining.receive_response().status, bad.size() > 9 ? 414 : 400) << bad.substr(0, 9);
  }
}

TEST_P(Protocol, InvalidFramingClosesConnectionWithError) {
  const std::string post = "POST /filters HTTP/1.1\r\nHost: localhost\r\n";
  const std::string large(16385, 'a');
  for (const auto& [request, status] : std::map<std::string, int>{
           {post + "Transfer-Encoding: gzip\r\n\r\n", 400},
           {post + "Transfer-Encoding: gzip, chunked\r\n\r\n", 400},
           {post + "Transfer-Encoding: chunked, gzip\r\nContent-Length: 1\r\n\r\nx", 400},
           {post + chunked_header + "Content-Length: 1\r\n\r\n", 400},
           {"POST /filters HTTP/1.0\r\n" + chunked_header + "\r\n", 400},
           {"GET /healthz HTTP/1.1\r\n\r\n", 400},
           {post + "Host: other\r\n\r\n", 400},
           {post + "Origin: a\r\n b\r\n\r\n", 400},
           {post + "Expect: magic\r\n\r\n", 417},
           {fmt::format("{}X: {}", post, large), 431},
           {fmt::format("{}{}\r\n1;{}\r\n", post, chunked_header, large), 413},
           {fmt::format("{0}{1}\r\n1;{2}{2}", post, chunked_header, large), 413},
           {fmt::format("{}{}\r\n0\r\nX: {}", post, chunked_header, large), 431},
           {post + chunked_header + "\r\n10001\r\n" + std::string(0x10001, ' '), 413},
           {post + chunked_header + "\r\nzz\r\n\r\n", 400},
           {"\x16\x03\x01 hello", 400}}) {
    reconnect_http();
    client->send(request);
    EXPECT_THAT(client->receive_response(), IsError(status, "")) << request.substr(0, 90);
    EXPECT_EQ(client->receive_until_close(), "");
  }
}

TEST_P(Protocol, HeadSizeLimitIsExact) {
  const std::size_t fixed_size = format_request("GET", "/healthz", {}, "X: \r\n").size();
  EXPECT_EQ(
      send_request("GET", "/healthz", {}, "X: " + std::string(16384 - fixed_size, 'a') + "\r\n")
          .status,
      200);
  EXPECT_THAT(
      send_request("GET", "/healthz", {}, "X: " + std::string(16385 - fixed_size, 'a') + "\r\n"),
      IsError(431, "16 KiB"));
}

TEST_P(Protocol, RequestsRejectedByRfcRulesHaveNoEffect) {
  create_filter("f");
  request_json("POST", "/filters/f/items", "a");
  const std::vector<std::pair<std::string, unsigned>> requests{
      {format_request("PUT", "/filters/f/clear", {}, "If-Match: \"x\"\r\n"), 412},
      {format_request("PUT", "/filters/f/clear", {}, "If-None-Match: *\r\n"), 412},
      {format_request("PUT", "/filters/f/load", "b", "Content-Range: bytes 1-1/2\r\n"), 400},
      {"PUT /filters/f/clear HTTP/1.1\r\nHost: a b/c\r\n\r\n", 400},
      {format_request("PUT", "ftp://h/filters/f/clear"), 400},
      {format_request("PUT", "http://u@h/filters/f/clear"), 400},
      {format_request("POST", "/filters/f/items?item=b#c"), 400},
      {format_request("GET", "/" + std::string(17'000, 'x')), 414},
      {format_request("GET", "/healthz", "x"), 413},
      {format_request("GET", "HTTP://localhost:1/healthz"), 200}};
  for (const auto& [request, status] : requests) {
    reconnect_http();
    client->send(request);
    EXPECT_EQ(client->receive_response().status, status) << request.substr(0, 80);
  }
  request_json("GET", "/healthz", {}, "Proxy-Connection: close\r\n");
  EXPECT_EQ(get_inserted_count("f"), 1);
  client->send("HEAD / HTTP/1.1\r\n\r\n");
  EXPECT_THAT(client->receive_until_close(), ::testing::EndsWith("\r\n\r\n"));
}

TEST_P(Protocol, ExpectHeaderReceivesContinueOrError) {
  create_filter("f");
  const std::string expect_headers = "Expect: 100-continue\r\nContent-Length: 1\r\n";
  for (const char* target : {"/filters/f/add", "/filters/f/load"}) {
    EXPECT_EQ(send_request("POST", target, {}, expect_headers).status, 100);
    client->send("x");
    EXPECT_EQ(client->receive_response().status, 200);
  }
  EXPECT_THAT(send_request("PUT", "/filters/no/load", {}, expect_headers), IsError(404, "'no'"));
}

TEST_P(Protocol, HeadReturnsContentLengthWithoutBody) {
  EXPECT_EQ(send_request("HEAD", "/healthz").headers["content-length"],
            std::to_string(send_request("GET", "http://localhost/healthz").body.size()));
  EXPECT_EQ(send_request("HEAD", "/filters/no").status, 404);
}

TEST_P(Protocol, UnknownPathReturns404) {
  EXPECT_THAT(send_request("GET", "/no/such"), IsError(404, "/no/such"));
}

TEST_P(Protocol, UnsupportedMethodListsAllowedMethods) {
  EXPECT_EQ(send_request("POST", "/filters/f").headers["allow"], "GET, HEAD, PUT, PATCH, DELETE");
}

TEST_P(Protocol, CrossOriginRequestRequiresAllowedOrigin) {
  options.allowed_origins = {"https://app.example"};
  restart_daemon();
  const auto make_origin_header = [](const std::string& origin) {
    return "Origin: " + origin + "\r\n";
  };
  const std::string port = ":" + std::to_string(daemon->get_port());
  request_json("GET", "/filters", {}, make_origin_header("http://localhost" + port));
  for (const std::string& origin :
       {"http://evil.example" + port, std::string("http://localhost"), std::string("null")}) {
    EXPECT_THAT(send_request("GET", "/filters", {}, make_origin_header(origin)),
                IsError(403, "--allow-origin"));
  }
  Response preflight = send_request("OPTIONS", "/filters/f/items?item=a", {},
                                    make_origin_header("https://app.example"));
  EXPECT_EQ(preflight.status, 200);
  EXPECT_EQ(preflight.headers["access-control-allow-origin"], "https://app.example");
  EXPECT_THAT(preflight.headers["access-control-allow-headers"],
              HasSubstr("Content-Encoding, If-None-Match"));
}

TEST_P(Protocol, LoopbackServerWithoutTokenRejectsUnknownHost) {
  options.allowed_hosts = {"friend.example"};
  restart_daemon();
  const auto request_with_host = [&](const std::string& host) {
    client->send("GET /filters HTTP/1.1\r\nHost: " + host + "\r\n\r\n");
    return client->receive_response();
  };
  for (const char* host :
       {"LOCALHOST:1", "app.localhost", "127.0.0.9:80", "[::1]:3", "Friend.example:8"}) {
    EXPECT_EQ(request_with_host(host).status, 200) << host;
  }
  for (const char* host :
       {"evil.example:3000", "localhost.evil.example", "127.0.0.1.evil.example"}) {
    EXPECT_THAT(request_with_host(host), IsError(403, "--allow-host")) << host;
  }
  options.token.token = "secret";
  restart_daemon();
  EXPECT_EQ(request_with_host("evil.example").status, 401);
}

TEST(OriginPolicy, PublicBindChecksHostOnlyForBrowsers) {
  const http::OriginPolicy policy({"0.0.0.0", 3000, false}, {.hosts = {"friend"}}, false);
  const auto is_allowed = [&](std::string_view host, const std::string& headers) {
    const std::string request = format_request("GET", "/", {}, headers);
    http::RequestHead head;
    http::parse_head(request, head);
    try {
      return policy.check_origin(head, host) == nullptr;
    } catch (const http::Error&) {
      return false;
    }
  };
  for (const char* program :
       {"User-Agent: curl/8.1\r\n", "accept-language: *\r\nsec-fetch-mode: cors\r\n",
        "User-Agent: Mozilla/5.0 (Windows NT 10.0) PowerShell/7.4\r\n"}) {
    EXPECT_TRUE(is_allowed("bloom:3000", program)) << program;
  }
  for (const char* browser : {"User-Agent: Mozilla/5.0 Gecko/20100101\r\n",
                              "Accept-Language: *\r\n", "Sec-Fetch-Site: same-origin\r\n"}) {
    EXPECT_FALSE(is_allowed("bloom:3000", browser)) << browser;
    for (const char* host : {"friend:3000", "192.0.2.1:3000", "localhost"}) {
      EXPECT_TRUE(is_allowed(host, browser)) << host << browser;
    }
  }
  EXPECT_TRUE(is_allowed("friend:3000", "Origin: http://friend:3000\r\n"));
  EXPECT_FALSE(is_allowed("friend:3000", "Origin: http://evil.example\r\n"));
  EXPECT_FALSE(is_allowed("bloom:3000", "Origin: http://bloom:3000\r\n"));
}

TEST_P(Protocol, OnlyConsoleAssetsAreCacheable) {
  create_filter("f");
  for (const char* path : {"/filters/f/items?item=a", "/filters/none", "/filters",
                           "/filters/f/export", "/readyz", "/metrics", "/openapi.json"}) {
    EXPECT_EQ(send_request("GET", path).headers["cache-control"], "no-store") << path;
  }
  EXPECT_EQ(send_request("GET", "/console/main.js").headers["cache-control"], "no-cache");
}

}  // namespace
}  // namespace bloomsrv::testing
