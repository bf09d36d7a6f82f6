// TLS records and login tokens. The harness has the keys, so that mutations get past the cryptography.
#include <openssl/hmac.h>

#include "base/base64.hpp"
#include "base/text.hpp"
#include "fuzz/target.hpp"
#include "support/packets.hpp"
#include "tls/auth/jwt.hpp"
#include "tls/channel/record_layer.hpp"

namespace ternmq::fuzz {
namespace {

using namespace std::string_literals;

constexpr std::string_view shared_secret = "thirty-two bytes that guard none";

enum class Sending : std::uint8_t { record, bytes, with_next_keys, answer };

// A record's step is its type and its content.
void run_records(std::string_view input) {
  tls::Aead aead;
  const Bytes secret = to_bytes(shared_secret);
  const auto server =
      tls::RecordLayer::create(aead, {.receive_secret = secret, .send_secret = secret, .records_per_key = 16});
  tls::SizedKeys<tls::Suite::aes_128_gcm> keys;
  TERNMQ_ASSERT(aead.install(keys, secret));
  std::string wire;
  std::string sealed_data;
  bool has_padded = false;
  Buffer plaintext;
  Buffer reply;
  for (Step step : steps_of(input)) {
    const Sending kind =
        step.pick(std::array{Sending::record, Sending::bytes, Sending::with_next_keys, Sending::answer});
    if (kind == Sending::answer) {
      std::ignore = server->seal(aead, step.bytes(), reply);
    } else if (kind == Sending::bytes) {
      wire += step.text();
    } else {
      TERNMQ_ASSERT(kind == Sending::record || aead.update(keys));
      const std::uint8_t type = step.byte();
      std::string record = "\x17\3\3" + test::text(std::string(step.text().size() + 1 + tls::tag_bytes, '\0'));
      TERNMQ_ASSERT(aead.seal(keys, step.bytes(), type, reinterpret_cast<std::uint8_t*>(record.data())));
      wire += record;
      sealed_data += type == 23 ? step.text() : "";
      has_padded = has_padded || type == 0;
    }
    const TlsProgress progress = server->open(aead, Step(wire).bytes(), plaintext, reply);
    TERNMQ_ASSERT(progress.consumed <= wire.size());
    TERNMQ_ASSERT(has_padded || sealed_data.starts_with(to_text(plaintext.bytes())));
    wire.erase(0, progress.consumed);
    if (progress.status != TlsProgress::Status::open) {
      break;
    }
  }
  server->seal_close_notify(aead, reply);
  server->release(aead);
}

Inputs record_seeds() {
  return {script({head(Sending::record, 23) + "data", head(Sending::record, 22) + "\x18\0\0"s,
                  head(Sending::record, 22) + "\1\1", head(Sending::with_next_keys, 23) + "more",
                  head(Sending::answer) + "answer", head(Sending::record, 0) + "padded\x17\0"s,
                  head(Sending::record, 21) + "\1\0"s}),
          head(Sending::bytes) + "\x17\3\3" + test::text(std::string(20, 'x'))};
}

std::string to_token_part(Bytes bytes) {
  std::string part = encode_base64(bytes);
  std::erase(part, '=');
  std::ranges::replace(part, '+', '-');
  std::ranges::replace(part, '/', '_');
  return part;
}

// One step is a token as it stands. Two are a header and claims, which get a true signature.
void run_token(std::string_view input) {
  const config::Listener listener{.jwt_secret = {"secret", std::string(shared_secret)}, .jwt_audience = "us"};
  tls::TokenKeys keys;
  Trust trust;
  TERNMQ_ASSERT(keys.load(listener, trust).has_value());
  const WallTime now{std::chrono::seconds{1000}};
  const std::vector<Step> steps = steps_of(input);
  if (steps.size() < 2) {
    TERNMQ_ASSERT(!keys.check(listener, input, now));
    return;
  }
  const std::string message = to_token_part(steps[0].bytes()) + "." + to_token_part(steps[1].bytes());
  std::array<std::uint8_t, 32> signature{};
  HMAC(EVP_sha256(), shared_secret.data(), shared_secret.size(), to_bytes(message).data(), message.size(),
       signature.data(), nullptr);
  if (const auto claims = keys.check(listener, message + "." + to_token_part(signature), now)) {
    TERNMQ_ASSERT(claims->end > now && !claims->identity.empty() && is_clean_utf8(claims->identity));
  }
}

Inputs token_seeds() {
  const std::string header = R"({"alg":"HS256","typ":"JWT"})";
  return {script({header, R"({"sub":"ann\u00e9","exp":2e3,"nbf":1,"iss":"i","aud":["them","us"]})"}),
          to_token_part(to_bytes(header)) + ".e30.AAAA"};
}

}  // namespace

std::vector<Target> tls_targets() {
  return {{"tls-records", run_records, record_seeds}, {"token", run_token, token_seeds}};
}

}  // namespace ternmq::fuzz
