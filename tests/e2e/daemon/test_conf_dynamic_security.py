"""Dynamic security, through Mosquitto's own tool and beside Mosquitto's own plugin."""

import json
import os
import re
import shlex
import signal
from pathlib import Path

import pytest
from conf_broker import ConfBroker, log_in, observes, plugin
from harness import DAEMON, PahoClient, ctl, run

FILE = Path("security.json")
ADMIN = ("admin", "secret")
CONTROL = "$CONTROL/dynamic-security/v1"
SETTINGS = f"listener {{port}} 127.0.0.1\nplugin {plugin('dynamic_security')}\nplugin_opt_config_file {FILE}\n"

BUILDING = """
setDefaultACLAccess publishClientReceive deny
createRole lamps
createRole quiet
createRole spare
addRoleACL lamps publishClientSend lamps/# allow 5
addRoleACL lamps publishClientSend lamps/secret deny 9
addRoleACL lamps publishClientReceive lamps/# allow
addRoleACL lamps subscribePattern lamps/# allow
addRoleACL lamps subscribeLiteral lamps/+/log deny
addRoleACL lamps unsubscribePattern lamps/# allow
addRoleACL lamps unsubscribeLiteral lamps/alarm deny
addRoleACL quiet publishClientSend lamps/loud deny
addRoleACL spare publishClientSend spare allow
createGroup house
createGroup guests
createGroup spare
createClient ann -p ann-secret
createClient bob -c bobs-lamp -p first
createClient eve -p eve-secret
createClient spare -p spare
setClientPassword bob bob-secret
setClientId eve eves-lamp
setClientId eve
addClientRole ann quiet 7
addClientRole ann spare
addClientRole bob lamps
addGroupRole house lamps 1
addGroupRole guests lamps 1
addGroupRole guests quiet 2
addGroupRole house spare
addGroupClient house ann 3
addGroupClient house eve
addGroupClient spare ann
addGroupClient house spare
setAnonymousGroup guests
disableClient eve
disableClient ann
enableClient ann
removeRoleACL spare publishClientSend spare
removeClientRole ann spare
removeGroupRole house spare
removeGroupClient spare ann
deleteClient spare
deleteGroup spare
deleteRole spare
"""

MISTAKES = """
createClient ann -p again
createGroup house
createRole lamps
deleteClient nobody
deleteGroup none
deleteRole none
getClient nobody
getGroup none
getRole none
setClientPassword nobody secret
setClientId nobody lamp
enableClient nobody
disableClient nobody
addClientRole nobody lamps
addClientRole ann none
removeClientRole ann none
addGroupRole none lamps
addGroupRole house none
removeGroupRole none lamps
addGroupClient house nobody
addGroupClient none ann
removeGroupClient none ann
addRoleACL none publishClientSend a allow
addRoleACL lamps publishClientSend lamps/# allow
addRoleACL lamps publishClientSend a/#/b allow
removeRoleACL lamps publishClientSend other
setAnonymousGroup none
"""

READING = """
getDefaultACLAccess
getAnonymousGroup
listClients
listClients 2 1
listGroups
listGroups 1 1
listRoles
listRoles 1
getClient ann
getClient bob
getClient eve
getGroup house
getGroup guests
getRole lamps
getRole quiet
"""


@pytest.fixture(autouse=True)
def first_file():
    run("mosquitto_ctrl", "dynsec", "init", FILE, *ADMIN)


def control(port, commands):
    """What mosquitto_ctrl prints for each line."""
    login = ["-h", "127.0.0.1", "-p", port, "-u", ADMIN[0], "-P", ADMIN[1]]
    answers = [
        (line, run("mosquitto_ctrl", *login, "dynsec", *shlex.split(line), check=False))
        for line in commands.strip().splitlines()
    ]
    return [(line, it.returncode, it.stdout, it.stderr) for line, it in answers]


def ask(port, *commands, login=ADMIN):
    with PahoClient(port, login=login) as admin:
        admin.subscribe(f"{CONTROL}/response")
        return admin.ask(CONTROL, json.dumps({"commands": commands}))["responses"]


def rights_of(port, name, login):
    """The CONNACK's code, or else the codes of some subscriptions, and the topics that come back."""
    with PahoClient(port, name, login=login) as client:
        if client.code != 0:
            return client.code
        codes = [client.subscribe(it) for it in ("#", "lamps/+/log", "lamps/+")]
        for topic in ("other", "lamps/secret", "lamps/loud", "lamps/end"):
            client.publish(topic)
        return codes, list(iter(lambda: client.receive().topic, "lamps/end"))


def check_rights(port, has_anonymous=True):
    codes = [0x87, 0x87, 1]
    assert rights_of(port, "any", ("ann", "ann-secret")) == (codes, [])
    assert rights_of(port, "bobs-lamp", ("bob", "bob-secret")) == (codes, ["lamps/loud"])
    assert not has_anonymous or rights_of(port, "guest", None) == (codes, [])
    for login in [("bob", "bob-secret"), ("ann", "wrong"), ("eve", "eve-secret"), ("spare", "spare")]:
        assert rights_of(port, "any", login) in (0x86, 0x87), login


def test_mosquitto_ctrl_gets_the_same_from_both_and_each_loads_the_others_file(background):
    manual = run("mosquitto_ctrl", "dynsec", "help", check=False).stdout
    known = set(re.findall(r"^[A-Z].*: +([a-z]+[A-Z]\w+)", manual, re.MULTILINE))
    assert known == {it.split()[0] for it in (BUILDING + READING).splitlines() if it}
    first, seen, files = FILE.read_bytes(), [], []
    brokers = [ConfBroker(it, background) for it in ("mosquitto", "ternmq")]
    for broker in brokers:
        FILE.write_bytes(first)
        broker.start(SETTINGS + "allow_anonymous true")
        seen.append(control(broker.port, BUILDING + MISTAKES.lstrip() + READING.lstrip()))
        check_rights(broker.port)
        broker.stop()
        files.append(FILE.read_bytes())
    assert seen[1] == seen[0]
    for broker, others_file in zip(brokers, reversed(files), strict=True):
        FILE.write_bytes(others_file)
        broker.start(SETTINGS + "allow_anonymous true")
        assert control(broker.port, READING) == seen[0][-len(READING.strip().splitlines()) :]
        check_rights(broker.port)
        broker.stop()


@observes("auth_plugin auth_opt_")
def test_a_change_closes_only_the_clients_that_it_concerns(conf):
    conf.start(SETTINGS.replace("\nplugin", "\nauth_plugin", 1).replace("plugin_opt", "auth_opt"))
    control(conf.port, BUILDING)
    with PahoClient(conf.port, "bobs-lamp", login=("bob", "bob-secret")) as bob:
        bob.subscribe("lamps/+")
        for change in ("addRoleACL quiet publishClientSend a deny", "addGroupRole house quiet", "deleteClient ann"):
            ann = PahoClient(conf.port, login=("ann", "ann-secret"))
            assert ann.code == 0
            control(conf.port, change)
            ann.wait_until_closed()
            bob.publish("lamps/on")
            assert bob.receive().topic == "lamps/on"


@observes("plugin")
def test_the_commands_that_mosquitto_ctrl_lacks(conf):
    conf.start(SETTINGS)
    acl = {"acltype": "subscribePattern", "topic": "a/#", "priority": 2, "allow": True}
    responses = ask(
        conf.port,
        *(
            {"command": f"create{it}", f"{key}name": "x"}
            for it, key in [("Role", "role"), ("Group", "group"), ("Client", "user")]
        ),
        {"command": "modifyRole", "rolename": "x", "textname": "Lamps", "acls": [acl]},
        {"command": "modifyGroup", "groupname": "x", "roles": [{"rolename": "x", "priority": 4}]},
        {"command": "modifyClient", "username": "x", "password": "new", "groups": [{"groupname": "x"}]},
        {"command": "getRole", "rolename": "x", "correlationData": "7"},
        {"command": "polish"},
    )
    assert [it.get("error") for it in responses] == [None] * 7 + ["Unknown command"]
    role = responses[6]["data"]["role"]
    assert (role["textname"], role["acls"], responses[6]["correlationData"]) == ("Lamps", [acl], "7")
    assert [PahoClient(conf.port, login=("x", "new")).subscribe(it) for it in ("a/b", "b")] == [1, 0x87]


def test_only_a_role_gives_the_right_to_control(conf):
    conf.start(SETTINGS + "allow_anonymous true")
    control(conf.port, "setDefaultACLAccess publishClientSend allow\nsetDefaultACLAccess subscribe allow")
    before = FILE.read_bytes()
    with PahoClient(conf.port) as guest:
        assert guest.subscribe(f"{CONTROL}/response") == 0x87
        guest.publish(CONTROL, json.dumps({"commands": [{"command": "deleteClient", "username": "admin"}]}))
    assert ask(conf.port, {"command": "listClients"})[0]["data"]["clients"] == ["admin"]
    assert FILE.read_bytes() == before


def test_an_answered_change_outlasts_a_reload_and_a_crash(conf):
    broker = conf.start(SETTINGS)
    control(conf.port, BUILDING)
    broker.child.send_signal(signal.SIGHUP)
    broker.wait_for("reloaded the configuration")
    check_rights(conf.port, has_anonymous=False)
    broker.child.kill()
    broker.finish()
    assert "ann-secret" not in broker.output
    conf.start(SETTINGS)
    check_rights(conf.port, has_anonymous=False)


def test_a_change_that_cannot_be_saved_is_refused_and_not_applied(conf):
    os.mkdir("state")
    FILE.rename("state" / FILE)
    conf.start(SETTINGS.replace(str(FILE), f"state/{FILE}"))
    os.rename("state", "moved")
    answer = ask(conf.port, {"command": "createClient", "username": "ann", "password": "secret"})[0]
    assert answer["error"].startswith("nothing was changed")
    assert PahoClient(conf.port, login=("ann", "secret")).code != 0


def test_an_absent_clients_subscription_goes_with_its_right(conf):
    conf.start(SETTINGS + "allow_anonymous true")
    control(conf.port, BUILDING)
    away = log_in(conf.port, "away", flags=0).subscribe("lamps/door", 1).subscribe("lamps/end", 1)
    away.send(0xE0)
    assert away.is_closed()
    control(conf.port, "addRoleACL quiet subscribeLiteral lamps/door deny")
    with PahoClient(conf.port, login=("ann", "ann-secret")) as ann:
        for topic in ("lamps/door", "lamps/end"):
            ann.publish(topic)
    assert log_in(conf.port, "away", flags=0).read_message()[0] == "lamps/end"


@pytest.mark.parametrize("source", ["random", "file", "environment"])
def test_a_missing_file_is_created_with_an_admin(conf, source):
    FILE.unlink()
    password = "a long password"
    Path("first").write_bytes(f"\ufeff{password}\r\n".encode())
    more = "plugin_opt_password_init_file first" if source == "file" else ""
    conf.start(
        SETTINGS + more, env=os.environ | ({"MOSQUITTO_DYNSEC_PASSWORD": password} if source == "environment" else {})
    )
    if source == "random":
        password = Path(f"{FILE}.pw").read_text().split()[1]
    assert ask(conf.port, {"command": "listClients"}, login=("admin", password))[0]["data"]["clients"] == ["admin"]
    assert {it.stat().st_mode & 0o777 for it in Path().glob(f"{FILE}*")} == {0o600}


def test_the_file_may_be_in_a_new_data_directory(serve):
    os.mkdir("state")
    listener = 'port = 0\ntransport = "plain"\nallow_from = "127.0.0.1"\nlogin = "password"\ndynamic_security = true'
    broker = serve(
        f'access.dynamic_security_file = "state/{FILE}"\nstorage.directory = "state"\n[[listener]]\n{listener}'
    )
    assert PahoClient(broker.port(), login=Path(f"state/{FILE}.pw").read_text().split()).code == 0


def test_a_file_from_an_editor_is_read_and_a_broken_one_is_named_and_kept(conf):
    clean = FILE.read_text()
    FILE.write_bytes(("\ufeff \n" + clean).replace("\n", " \r\n").encode())
    conf.start(SETTINGS)
    assert PahoClient(conf.port, login=ADMIN).code == 0
    conf.stop()
    FILE.write_text(broken := clean.replace('"clients":', '"clients"'))
    done = run(DAEMON, "-c", "mosquitto.conf", check=False)
    assert (done.returncode, f"{FILE}:2: " in done.stderr) == (1, True), done.stderr
    assert FILE.read_text() == broken


def test_an_imported_toml_keeps_the_clients_and_the_commands(conf, serve):
    conf.start(SETTINGS)
    control(conf.port, BUILDING)
    before = control(conf.port, READING)
    conf.stop()
    ctl("config", "import", "mosquitto.conf", "-o", "imported.toml")
    serve(Path("imported.toml").read_text())
    check_rights(conf.port, has_anonymous=False)
    assert control(conf.port, READING) == before
    control(conf.port, "enableClient eve")
    assert PahoClient(conf.port, login=("eve", "eve-secret")).code == 0
