"""The logins of a packed configuration that need more than a certificate or a password file."""

import json
import shutil
from pathlib import Path

import pytest
import qemu
from guests import KERNEL, PLAIN_PORT, TLS_PORT, pack
from harness import ROOT, PahoClient, run

pytestmark = pytest.mark.release

CONTROL = "$CONTROL/dynamic-security/v1"
CONFIG = f"""
[access]
dynamic_security_file = "security.json"

[[listener]]
port = {PLAIN_PORT}
transport = "plain"
allow_from = ["{qemu.USER_NETWORK_CLIENTS}"]
login = "password"
dynamic_security = true

[[listener]]
port = {TLS_PORT}
login = "psk"
psk_file = "keys"
"""


def test_dynamic_security_and_pre_shared_keys(boot):
    shutil.copy(ROOT / "tests/config/golden/security.json", ".")
    Path("keys").write_text(f"lamp:{'ab' * 16}\n")
    guest = boot(*qemu.direct_boot(KERNEL, pack(CONFIG), qboot=True))
    with PahoClient(guest.monitor.forwarded_port(PLAIN_PORT), login=("admin", "secret")) as admin:
        admin.subscribe("devices/#")
        login = ["-p", guest.monitor.forwarded_port(TLS_PORT), "--psk-identity", "lamp", "--psk", "ab" * 16]
        run("mosquitto_pub", *login, "-q", 1, "-t", "devices/lamp/state", "-m", "on")
        assert admin.receive().payload == b"on"

        admin.subscribe(f"{CONTROL}/response")
        changed, listed = (
            admin.ask(CONTROL, json.dumps({"commands": [{"command": it, "username": "ann"}]}))["responses"][0]
            for it in ("deleteClient", "listClients")
        )
        assert changed["error"].startswith("nothing was changed")
        assert "ann" in listed["data"]["clients"]
