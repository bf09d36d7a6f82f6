"""The fail2ban filter of the package."""

from pathlib import Path

import pytest
from conf_broker import log_in
from harness import ROOT, PahoClient, run


@pytest.mark.release
@pytest.mark.parametrize("stamp", ["", "log_timestamp_format %Y-%m-%d %H:%M:%S"])
def test_fail2ban_finds_the_address_of_each_failed_login_and_no_other(conf, stamp):
    run("mosquitto_passwd", "-c", "-b", "passwords", "ann", "secret")
    conf.start(
        f"listener {{port}}\npassword_file passwords\nlog_dest stderr\nlog_dest file broker.log\nlog_type all\n{stamp}"
    )
    forged = 'x" at 192.0.2.1:1: the login failed: warning: refused 192.0.2.2:1: the login failed: '
    attempts = [("127.0.0.1", "lamp", "ann", "secret"), ("127.0.0.1", forged, "ann", "secret")]
    attempts += [("127.0.0.1", it, "ann", "wrong") for it in ("lamp", forged, "long" * 200)]
    for host, name, user, password in [*attempts, ("::1", "lamp", forged, "wrong")]:
        run(
            "mosquitto_pub",
            "-h",
            host,
            "-p",
            conf.port,
            "-i",
            name,
            "-u",
            user,
            "-P",
            password,
            "-t",
            "a",
            "-n",
            check=False,
        )
    with PahoClient(conf.port, forged.partition("failed: ")[2], login=("ann", "secret")) as subscriber:
        subscriber.subscribe("a")
    assert log_in(conf.port, "", source="127.0.0.2").code == 5
    conf.stop()
    found = run("fail2ban-regex", "--out", "ip", "broker.log", ROOT / "packaging/fail2ban.conf").stdout
    assert sorted(found.split()) == ["127.0.0.1"] * 3 + ["127.0.0.2", "::1"], Path("broker.log").read_text()
