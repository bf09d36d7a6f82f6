"""The plugins that come with Mosquitto, and the list of the options that are honoured."""

import importlib
import re
from pathlib import Path

import pytest
from conf_broker import OBSERVED, OPEN, log_in, observes, plugin
from harness import DAEMON, PahoClient, ctl, run

ANN = ("ann", "secret")


def test_every_honoured_option_has_a_test_that_observes_it():
    for file in Path(__file__).parent.glob("test_conf_*.py"):
        importlib.import_module(file.stem)
    honoured = ctl("config", "reference", "--mosquitto").stdout.split("###")[1]
    assert set(re.findall(r"`([\w.]+)\*?`", honoured)) == OBSERVED


@observes("plugin_load plugin_use plugin_opt_", since="2.1")
def test_each_listener_uses_the_files_of_its_plugins(conf):
    run("mosquitto_passwd", "-c", "-b", "passwords", *ANN)
    Path("acl").write_text("user ann\ntopic mine\n")
    conf.start(
        f"plugin_load logins {plugin('password_file')}\nplugin_opt_password_file passwords\n"
        f"plugin_load rights {plugin('acl_file')}\nplugin_opt_acl_file acl\n"
        "listener {port} 127.0.0.1\nplugin_use logins\nplugin_use rights\n"
        "listener {other} 127.0.0.1\nplugin_use logins"
    )
    assert [PahoClient(conf.port, login=it).code for it in (None, ("ann", "wrong"))] == [0x87, 0x87]
    with PahoClient(conf.port, login=ANN) as limited, PahoClient(conf.other, login=ANN) as free:
        free.subscribe("#")
        for topic in ("other", "mine"):
            limited.publish(topic)
        assert free.receive().topic == "mine"


@observes("plugin_load plugin_use", since="2.1")
@pytest.mark.parametrize(("step", "code"), [(1, 0), (-1, 0x87)])
def test_plugins_are_asked_in_the_order_of_their_loading(conf, step, code):
    run("mosquitto_passwd", "-c", "-b", "passwords", *ANN)
    run("mosquitto_ctrl", "dynsec", "init", "security.json", "admin", "secret")
    loads = [
        f"plugin_load dynamic {plugin('dynamic_security')}\nplugin_opt_config_file security.json\n",
        f"plugin_load logins {plugin('password_file')}\nplugin_opt_password_file passwords\n",
    ]
    conf.start("".join(loads[::step]) + "listener {port} 127.0.0.1\nplugin_use logins\nplugin_use dynamic")
    assert [PahoClient(conf.port, login=it).code for it in (ANN, ("admin", "secret"))] == [0, code]


@observes("global_plugin", since="2.1")
def test_sparkplug_births_are_kept_as_certificates(conf):
    conf.start(OPEN + f"global_plugin {plugin('sparkplug_aware')}")
    with PahoClient(conf.port) as node:
        for topic in ("NDATA/press", "NBIRTH/press", "DBIRTH/press/valve"):
            node.publish(f"spBv1.0/hall/{topic}", topic)
    with PahoClient(conf.port) as host:
        host.subscribe("$sparkplug/certificates/#")
        assert {(it.topic, it.payload, it.retain) for it in (host.receive(), host.receive())} == {
            (f"$sparkplug/certificates/spBv1.0/hall/{it}", it.encode(), True)
            for it in ("NBIRTH/press", "DBIRTH/press/valve")
        }


@observes("plugin", since="2.1")
def test_the_sqlite_plugin_turns_persistence_on(conf):
    settings = OPEN + f"plugin {plugin('persist_sqlite')}\nplugin_opt_db_file state.db"
    conf.start(settings)
    log_in(conf.port, "away", flags=0).subscribe("a").close()
    conf.stop()
    conf.start(settings)
    assert log_in(conf.port, "away", flags=0).has_session


@pytest.mark.parametrize("file_name", ["libmosquitto_acl_file.so", "mosquitto_acl_file.so.1", "mosquitto_acl_file.dll"])
def test_a_plugin_is_known_by_the_name_that_any_system_gives_it(conf, file_name):
    Path("acl").write_text("topic mine\n")
    conf.start(OPEN + f"plugin /opt/{file_name}\nplugin_opt_acl_file acl")
    with PahoClient(conf.port) as client:
        client.subscribe("#")
        for topic in ("other", "mine"):
            client.publish(topic)
        assert client.receive().topic == "mine"


def test_a_foreign_plugin_is_refused_by_name(conf):
    conf.write(OPEN + "auth_plugin /mosquitto/go-auth.so\nauth_opt_backends postgres")
    done = run(DAEMON, "-c", "mosquitto.conf", check=False)
    assert done.returncode == 1
    assert '"go-auth.so" cannot be loaded' in done.stderr
    assert "backends" not in done.stderr
