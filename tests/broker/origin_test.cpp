// Which web pages may open a WebSocket.
#include "broker/auth/web_origin.hpp"
#include "support/fixtures.hpp"

namespace ternmq::test {
namespace {

std::string opening_with(const std::string& headers) {
  return "GET /mqtt HTTP/1.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
         "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n" +
         headers;
}

bool admits_request(const config::Listener& listener, const std::string& head) {
  const auto request = broker::HttpRequest::parse(head);
  return request && !broker::check_web_origin(*request, listener, config::Dialect::ternmq);
}

TEST(WebOrigin, OnlyAnAddressOrTlsProvesThatAPageIsOfTheSameHost) {
  struct Case {
    std::string host;
    std::string origin;
    bool on_plain;
    bool on_tls;
  };
  const std::vector<Case> cases{
      {"broker.example:9001", "https://other.example", false, false},
      {"192.0.2.1:9001", "http://192.0.2.2:9001", false, false},
      {"127.0.0.1:9001", "https://other.example", false, false},
      {"broker.example:9001", "http://broker.example:9001", false, true},
      {"broker.example", "http://broker.example", false, true},
      {"Broker.Example:9001", "https://broker.example", true, true},
      {"broker.example:9001", "https://sub.broker.example", false, false},
      {"broker.example:9001", "https://broker.example.other.example", false, false},
      {"broker.example:9001", "https://broker.example@other.example", false, false},
      {"192.0.2.1:9001", "http://192.0.2.1:8080", true, true},
      {"192.0.2.1.other.example", "http://192.0.2.1.other.example", false, true},
      {"[2001:db8:0::1]:9001", "http://[2001:db8::1]", true, true},
      {"[2001:db8::1]:9001", "http://[2001:db8::2]:9001", false, false},
      {"broker.example", "http://localhost:3000", true, true},
      {"broker.example", "http://app.localhost", true, true},
      {"broker.example", "capacitor://localhost", true, true},
      {"broker.example", "http://127.0.0.9:3000", true, true},
      {"broker.example", "http://[::1]:3000", true, true},
      {"broker.example", "http://localhost.other.example", false, false},
      {"broker.example", "http://notlocalhost", false, false},
      {"broker.example", "http://127.0.0.1.other.example", false, false},
      {"broker.example", "https://dash.example", true, true},
      {"broker.example", "https://dash.example:443", true, true},
      {"broker.example", "https://dash.example:8443", false, false},
      {"broker.example", "http://dash.example", false, false},
      {"broker.example", "ws://broker.example", true, true},
      {"null", "null", false, false},
      {"", "file://", false, false},
      {"", "", false, false},
      {"broker.example", "http://localhost, https://other.example", false, false},
      {"broker.example", "https://other.example\r\norigin: http://localhost", false, false},
      {"other.example\r\nHost: broker.example", "https://other.example", false, false},
  };
  config::Listener listener;
  for (const auto& [host, origin, on_plain, on_tls] : cases) {
    const std::string head = opening_with(fmt::format("Host: {}\r\nOrigin: {}", host, origin));
    listener.origins = {"https://dash.example"};
    listener.transport = config::Transport::tls;
    EXPECT_EQ(admits_request(listener, head), on_tls) << head;
    listener.transport = config::Transport::plain;
    EXPECT_EQ(admits_request(listener, head), on_plain) << head;
    listener.origins = {"*"};
    EXPECT_TRUE(admits_request(listener, head)) << head;
  }
}

TEST(WebOrigin, PahoForPythonIsNoPage) {
  config::Listener listener;
  listener.transport = config::Transport::plain;
  const std::string paho =
      "GET /mqtt HTTP/1.1\r\nHost: a.example:9001\r\nSec-WebSocket-Key: x\r\n"
      "Sec-Websocket-Version: 13\r\nOrigin: ";
  EXPECT_TRUE(admits_request(listener, paho + "http://a.example:9001"));
  EXPECT_TRUE(admits_request(listener, paho + "https://a.example:9001"));
  EXPECT_FALSE(admits_request(listener, paho + "http://b.example:9001"));
  EXPECT_FALSE(admits_request(listener, paho + "http://a.example:9001\r\nUser-Agent: Mozilla/5.0"));
}

class SimulatedOrigins : public Simulated {
 protected:
  std::string status_for(const std::string& origin) {
    const std::unique_ptr<Wire> wire = simulator->open("127.0.0.1", 0);
    wire->write(opening_with("Host: 192.0.2.1\r\n" + (origin.empty() ? "" : "Origin: " + origin + "\r\n") + "\r\n"));
    settle();
    return wire->read().value_or("").substr(0, 12);
  }

  void expect_guarded(const Files& files, const std::string& advice) {
    start(files);
    EXPECT_EQ(status_for(""), "HTTP/1.1 101");
    EXPECT_EQ(status_for("https://dash.example"), "HTTP/1.1 101");
    EXPECT_EQ(status_for("https://other.example"), advice.empty() ? "HTTP/1.1 101" : "HTTP/1.1 403");
    expect_log(advice);
  }

  const std::string accounts = "ann:$6$AAAAAAAAAAAAAAAA$" + std::string(86, 'A') + "==\n";
};

TEST_F(SimulatedOrigins, UnderTomlOnlyPasswordsAndTokensAreOpenToAnyPage) {
  const std::string advice = R"(to admit it, give the listener origins = ["https://other.example"])";
  const std::string listed = "\norigins = ['https://Dash.example/']";
  for (const auto& [login, logged] : std::map<std::string, std::string>{{"login = 'anonymous'" + listed, advice},
                                                                        {"login = 'address'" + listed, advice},
                                                                        {"password_file = 'accounts'", ""},
                                                                        {"login = 'jwt'\njwt_secret = 'secret'", ""}}) {
    const std::string listener =
        "[[listener]]\nport = 0\ntransport = 'plain'\nprotocol = 'websocket'\nallow_from = '127.0.0.1'\n";
    expect_guarded({{"ternmq.toml", listener + login}, {"accounts", accounts}, {"secret", std::string(32, 's')}},
                   logged);
  }
}

TEST_F(SimulatedOrigins, UnderAMosquittoConfAllowAnonymousIsNotOpenToAnyPage) {
  const std::string advice = "to admit it, give the listener websockets_origin https://other.example";
  const std::string listed = "\nwebsockets_origin https://dash.example";
  for (const auto& [login, logged] :
       std::map<std::string, std::string>{{"allow_anonymous true" + listed, advice},
                                          {"password_file accounts", ""},
                                          {"password_file accounts" + listed, "is in no websockets_origin line"}}) {
    expect_guarded({{"mosquitto.conf", "listener 9001\nprotocol websockets\n" + login}, {"accounts", accounts}},
                   logged);
  }
}

}  // namespace
}  // namespace ternmq::test
