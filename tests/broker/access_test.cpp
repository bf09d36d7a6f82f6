// Roles, rules and namespaces, as clients meet them.
#include "support/tls_fixture.hpp"

namespace ternmq::test {
namespace {

using config::Role;

// Which of the topics the client may publish to, or subscribe to.
std::string publishable(Client& client, const std::vector<std::string>& topics) {
  std::string allowed;
  for (const std::string& topic : topics) {
    client.send(Publish{topic, "", 1});
    allowed += client.next().summary.ends_with("0x87") ? "" : topic + " ";
  }
  return allowed;
}

std::string subscribable(Client& client, const std::vector<std::string>& filters) {
  std::string allowed;
  for (const std::string& filter : filters) {
    client.send(Subscribe{{{filter, 0}}});
    allowed += client.next().summary == "SUBACK #1 0x00" ? filter + " " : "";
    client.send(Unsubscribe{{filter}});
    client.next();
  }
  return allowed;
}

TEST_F(SimulatedTls, EachRoleHasItsDefaultRightsAndNoMore) {
  serve(tls_listener("[access]\nmanagement = [\"m\"]\nservices = [\"listed\"]"));
  const std::vector<std::string> topics{"devices/d/t", "devices/e/t", "other", "$SYS/x"};
  const std::vector<std::string> filters{
      "devices/d/cmd/#", "$share/g/devices/d/cmd/x", "devices/d/#", "devices/+/cmd/#", "#", "$SYS/#"};
  const std::string all_devices = "devices/d/cmd/# $share/g/devices/d/cmd/x devices/d/# devices/+/cmd/# ";
  const std::vector<std::tuple<std::string, Role, std::string, std::string>> expectations{
      {"d", Role::device, "devices/d/t ", "devices/d/cmd/# $share/g/devices/d/cmd/x "},
      {"s", Role::service, "devices/d/t devices/e/t ", all_devices},
      {"listed", Role::device, "devices/d/t devices/e/t ", all_devices},
      {"o", Role::operator_role, "", "$SYS/# "},
      {"m", Role::device, "", ""},
  };
  for (const auto& [name, role, may_publish, may_subscribe] : expectations) {
    Client& client = log_in(name, role);
    EXPECT_EQ(publishable(client, topics), may_publish) << name;
    EXPECT_EQ(subscribable(client, filters), may_subscribe) << name;
  }
  log_in("unlisted", Role::management);
  expect_log(R"(as "unlisted" in the role device)");
  expect_log(R"(as "m" in the role management)");
}

TEST_F(SimulatedTls, RolesInCertificatesAndDefaultRightsCanBeSwitchedOff) {
  serve(tls_listener("[access]\nroles_from_certificates = false"));
  EXPECT_EQ(subscribable(log_in("s", Role::service), {"devices/#", "devices/s/cmd/x"}), "devices/s/cmd/x ");
  serve(tls_listener("[access]\ndefault_rights = false\nconceal_refusals = true"));
  Client& device = log_in("d");
  device.send(Subscribe{{{"devices/d/cmd/#", 0}}});
  device.expect("SUBACK #1 0x80");
}

TEST_F(SimulatedTls, ADenyBeatsEveryAllowAndBindsEachDelivery) {
  serve(tls_listener(R"(
[[rule]]
identities = ["billing"]
publish = ["invoices/{id}-out/+", "devices/vault/#"]
[[rule]]
effect = "deny"
roles = ["service"]
publish = ["devices/vault/#"]
subscribe = ["devices/vault/#"]
)"));
  Client& billing = log_in("billing", Role::service);
  EXPECT_EQ(publishable(billing, {"invoices/billing-out/1", "invoices/x-out/1", "devices/vault/a"}),
            "invoices/billing-out/1 ");
  EXPECT_EQ(subscribable(billing, {"devices/vault/a", "devices/+/a"}), "devices/+/a ");
  Client& vault = log_in("vault");
  vault.publish({.topic = "devices/vault/kept", .payload = "secret", .retain = true});
  billing.subscribe("devices/#");
  billing.subscribe("$share/g/devices/#");
  vault.publish({"devices/vault/live", "secret"});
  expect_nothing(billing);
}

TEST_F(SimulatedTls, AnIdentityWithASeparatorOrWildcardEntersNoPattern) {
  serve(tls_listener(R"(
[[rule]]
publish = ["public/#", "{id}/x"]
subscribe = ["{id}/#"]
[[rule]]
effect = "deny"
publish = ["public/banned/{id}"]
)"));
  for (const char* name : {"a/b", "+", "#"}) {
    Client& client = log_in(name);
    EXPECT_EQ(publishable(client, {"devices/a/b/t", "public/x", "public/banned/a/b"}), "public/x ");
    EXPECT_EQ(subscribable(client, {"devices/+/cmd/#", "devices/a/b/cmd/#"}), "");
  }
  EXPECT_EQ(subscribable(log_in("$SYS"), {"$SYS/#"}), "");
}

TEST_F(SimulatedTls, ADenyThatStartsWithTheIdentityBindsOneThatStartsWithADollar) {
  serve(tls_listener("[[rule]]\npublish = ['$app/#']\n[[rule]]\neffect = 'deny'\npublish = ['{id}/locked']"));
  EXPECT_EQ(publishable(log_in("$app"), {"$app/locked"}), "");
  EXPECT_EQ(publishable(log_in("other"), {"$app/locked"}), "$app/locked ");
}

TEST_F(SimulatedTls, ACertificateMustNameExactlyOneIdentity) {
  serve(tls_listener());
  for (const std::string& second_name : {std::string("other"), std::string()}) {
    ctl::Credential credential = client_certificate(second_name.empty() ? std::string("nul\0name", 8) : "first");
    X509* const certificate = credential.certificate.get();
    if (!second_name.empty()) {
      X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName, MBSTRING_UTF8,
                                 to_bytes(second_name).data(), 5, -1, 0);
      X509_sign(certificate, test_authority().key.get(), EVP_sha256());
    }
    hello(&credential, {.id = "a"}).expect("CONNACK 0x87");
  }
}

TEST_F(SimulatedTls, AForbiddenWillIsRefusedAtConnect) {
  serve(tls_listener());
  const ctl::Credential device = client_certificate("d");
  hello(&device, {.id = "d", .will = Publish{"devices/e/status"}}).expect("CONNACK 0x87");
  expect_log(R"(no rule lets it publish its will: "devices/e/status")");
}

TEST_F(SimulatedTls, OneIdentityCannotTakeOverAnothersSession) {
  serve(tls_listener());
  Client& victim = log_in("victim");
  const ctl::Credential other = client_certificate("other");
  hello(&other, {.id = "victim"}).expect("CONNACK 0x00");
  expect_nothing(victim);
}

TEST_F(SimulatedTls, WhoeverResumesASessionGetsOnlyWhatItMayRead) {
  serve(tls_listener("[server]\nclient_id_scope = \"global\""));
  const Connect shared_id{.id = "shared", .clean = false, .properties = property("session_expiry", 100)};
  const ctl::Credential a = client_certificate("a");
  const ctl::Credential b = client_certificate("b");
  Client& service = log_in("service", Role::service);
  Client& owner = hello(&a, shared_id);
  owner.expect("CONNACK 0x00");
  owner.subscribe("devices/a/cmd/#", 1);
  service.publish({"devices/a/cmd/1", "in flight", 1});
  owner.vanish();
  service.publish({"devices/a/cmd/2", "queued", 1});

  Client& intruder = hello(&b, shared_id);
  intruder.expect("CONNACK 0x00 present");
  service.publish({"devices/a/cmd/2", "live", 1});
  expect_nothing(intruder);
  EXPECT_EQ(simulator->drops(broker::DropReason::receive_denied), 2);
}

TEST_F(Simulated, AReloadBindsWhatIsSentAgainToTheNextConnection) {
  Client& dead = connect_persistent({.id = "reader"});
  dead.subscribe("#", 2);
  Client& source = connect("source");
  for (const Publish& message : {Publish{"secret", "a", 1}, Publish{"secret", "b", 2}, Publish{"open", "c", 1}}) {
    source.publish(message);
  }
  simulator->reload(load({{"ternmq.toml", open_broker("[[rule]]\neffect = 'deny'\nsubscribe = 'secret'")}}).config);
  expect_log("reloaded the configuration");

  Client& back = connect_persistent({.id = "reader"}, "CONNACK 0x00 present");
  back.expect("PUBREL #2");
  back.expect("PUBLISH open=c q1 #3 dup");
  expect_nothing(back);
  EXPECT_EQ(simulator->drops(broker::DropReason::receive_denied), 2);
}

TEST_F(SimulatedTls, APlainListenerHasNoPrivilegeAndItsOwnSessions) {
  serve(tls_listener(R"(
[[listener]]
port = 0
transport = "plain"
allow_from = ["127.0.0.1"]
login = "anonymous"
identity = "admin"
[access]
operators = ["admin"]
[server]
client_id_scope = "global"
[[rule]]
subscribe = ["$SYS/#"]
)"));
  Client& real = log_in("admin");
  for (int round = 0; round < 2; ++round) {
    Client& plain = open_from("127.0.0.1", 1);
    plain.send(Connect{.id = "admin", .clean = false, .properties = property("session_expiry", 100)});
    const std::string answer = round == 0 ? "CONNACK 0x00" : "CONNACK 0x00 present";
    EXPECT_FALSE(plain.expect(answer).properties.contains("session_expiry"));
    EXPECT_EQ(subscribable(plain, {"$SYS/#", "devices/admin/cmd/x"}), "devices/admin/cmd/x ");
    plain.leave();
  }
  expect_nothing(real);
}

TEST_F(Simulated, AMosquittoAclStillQueuesForAnOfflineSession) {
  start({{"mosquitto.conf", "per_listener_settings true\nlistener 1883\nallow_anonymous true\nacl_file acl\n"},
         {"acl", "topic readwrite a\n"}});
  Client& reader = connect_persistent({.id = "reader"});
  reader.subscribe("#", 1);
  reader.leave();
  connect("source").publish({"a", "kept", 1});
  connect_persistent({.id = "reader"}, "CONNACK 0x00 present").expect("PUBLISH a=kept q1 #1");
}

TEST_F(Simulated, UnderAMosquittoAclAForbiddenWillPassesAndASlashEntersNoPattern) {
  start({{"mosquitto.conf", "listener 1883\nallow_anonymous true\nacl_file acl\n"},
         {"acl", "topic read #\npattern write c/%c/#\npattern write u/%u/#\n"}});
  Client& watcher = subscriber("watcher", "#");
  connect({.id = "a", .will = Publish{"forbidden"}}).vanish();
  expect_nothing(watcher);
  EXPECT_EQ(publishable(connect({.id = "a/b", .user = "me"}), {"c/a/b/x", "u/me/x"}), "u/me/x ");
}

TEST_F(Simulated, AMemberThatMayNotReadNeitherEmptiesNorBlocksItsGroup) {
  start({{"mosquitto.conf", "listener 1883\nallow_anonymous true\nacl_file acl\n"},
         {"acl", "topic write #\ntopic read jobs/public\nuser worker\ntopic read #\n"}});
  Client& worker = connect_persistent({.id = "worker", .user = "worker"});
  worker.subscribe("$share/g/jobs/#", 1);
  worker.leave();
  Client& source = connect("source");
  for (const char* topic : {"jobs/1", "jobs/public", "jobs/2"}) {
    source.publish({topic, "", 1});
  }
  subscriber("stranger", "$share/g/jobs/#", 1).expect("PUBLISH jobs/public= q1 #1");
  Client& back = connect_persistent({.id = "worker", .user = "worker"}, "CONNACK 0x00 present");
  back.expect("PUBLISH jobs/1= q1 #1");
  back.expect("PUBLISH jobs/2= q1 #2");
}

TEST_F(SimulatedTls, DenyingEverythingCoversDollarTopicsToo) {
  serve(tls_listener("[[rule]]\neffect = 'deny'\nidentities = 'lost'\nsubscribe = '#'"));
  EXPECT_EQ(subscribable(log_in("lost", Role::operator_role), {"$SYS/#", "$SYS/x"}), "");
}

}  // namespace
}  // namespace ternmq::test
