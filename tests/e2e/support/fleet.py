"""A broker under management, as the daemon or as the unikernel."""

import json
import re
import time
import urllib.request
from pathlib import Path

import qemu
from guests import HALTED, KERNEL, READY, Monitor, pack
from harness import DAEMON, PATIENCE_S, PahoClient, ctl, free_port, make_signer, run

GUEST_PORTS = {"tls": 8883, "plain": 1883, "http": 9883, "spare": 1884}


def serial_of(name):
    return run("openssl", "x509", "-in", f"{name}.crt", "-noout", "-serial").stdout.strip().removeprefix("serial=")


def write_crl(*names, out="crl.pem"):
    """As an operator's own CA would."""
    Path("index.txt").write_text("")
    Path("ca.cnf").write_text(
        "[ca]\ndefault_ca=own\n[own]\ndatabase=index.txt\ndefault_md=sha256\ndefault_crl_days=90\n"
    )
    authority = ["openssl", "ca", "-config", "ca.cnf", "-cert", "ca.crt", "-keyfile", "ca.key"]
    for name in names:
        run(*authority, "-revoke", f"{name}.crt")
    run(*authority, "-gencrl", "-out", out)


def metrics_at(port):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{port}/metrics", timeout=PATIENCE_S
    ) as page:
        return page.read().decode()


def samples_in(metrics):
    return {name: int(value) for name, value in re.findall(r"^ternmq_(.+) (\d+)$", metrics, re.MULTILINE)}


class Fleet:
    def __init__(self, kind, background):
        self.is_guest = kind == "guest"
        self.background = background
        self.process = None
        self.ports = {name: free_port() for name in GUEST_PORTS}
        ctl("cert", "operator", "olga")
        ctl("cert", "device", "boss")
        ctl("passwd", "passwords", "ann", "--rounds", 101, input="first\n")
        self.signer = make_signer("boss.sign")
        write_crl()
        if self.is_guest:
            ctl("disk", "create", "disk.img")

    def own_ports(self):
        return GUEST_PORTS if self.is_guest else self.ports

    def config(self, more="", access="", server="server", crl="crl.pem", spare=False):
        ports = self.own_ports()
        plain = f'transport = "plain"\nallow_from = ["127.0.0.1", "{qemu.USER_NETWORK_CLIENTS}"]'
        spare_listener = f'[[listener]]\nport = {ports["spare"]}\n{plain}\nlogin = "anonymous"'
        return f"""
[server]
shards = 2
sys_interval_s = 1
[storage]
directory = "data"
[access]
management = ["boss"]
management_keys = {{ boss = "{self.signer}" }}
{access}
[[listener]]
port = {ports["tls"]}
certificate = "{server}.crt"
key = "{server}.key"
client_ca = "ca.crt"
crl = "{crl}"
[[listener]]
port = {ports["plain"]}
{plain}
password_file = "passwords"
persistent_sessions = true
[[listener]]
port = {ports["http"]}
protocol = "http"
{plain}
{spare_listener if spare else ""}
{more}
"""

    def start(self, **settings):
        if self.is_guest:
            pack(self.config(**settings))
        else:
            Path("ternmq.toml").write_text(self.config(**settings))
        self.start_again()

    def start_again(self):
        """After a kill, if it still runs."""
        if self.process is not None:
            self.process.child.kill()
            self.process.finish()
        if not self.is_guest:
            self.process = self.background(DAEMON, "-c", "ternmq.toml")
            self.process.wait_for("is ready")
            return
        self.monitor = Monitor()
        self.process = self.background(
            *qemu.machine(cpus=2, memory_mib=128, kvm=qemu.has_kvm()),
            *self.monitor.flags,
            *qemu.direct_boot(KERNEL, Path("guest.blob")),
            *qemu.user_network([(0, it) for it in GUEST_PORTS.values()]),
            *qemu.card(),
            *qemu.disk("disk.img"),
        )
        self.process.wait_for_line(READY, unless=HALTED)
        self.ports = {name: self.monitor.forwarded_port(port) for name, port in GUEST_PORTS.items()}

    def await_restart(self):
        """QEMU is told to exit instead, and the daemon becomes itself again."""
        if self.is_guest:
            assert self.process.finish() == 0
            self.start_again()
            return
        with self.process.changed:
            assert self.process.changed.wait_for(
                lambda: "is ready" in self.process.output.rpartition("restarting")[2], PATIENCE_S
            )

    def client(self, name, client_id=None, **options):
        tls = ("ca.crt", f"{name}.crt", f"{name}.key")
        return PahoClient(self.ports["tls"], client_id or name, tls=tls, **options)

    def account(self, name, password):
        return PahoClient(self.ports["plain"], name, login=(name, password))

    def flags(self, name):
        port = self.ports["tls"]
        return [
            "--host",
            "127.0.0.1",
            "--port",
            port,
            "--ca",
            "ca.crt",
            "--cert",
            f"{name}.crt",
            "--key",
            f"{name}.key",
        ]

    def console(self, *words):
        return json.loads(ctl(*words, "--json", *self.flags("olga")).stdout)

    def manage(self, *words, **options):
        done = ctl("manage", "--signing-key", "boss.sign", "--json", *self.flags("boss"), *words, **options)
        return json.loads(done.stdout) if done.returncode == 0 else done.stderr

    def configure(self, *flags, check=True, **settings):
        Path("next.toml").write_text(self.config(**settings))
        return self.manage("configure", "next.toml", *flags, check=check)

    def sign(self, line, key="boss.sign", sequence=None, broker=None, since_s=-5, until_s=60):
        """By OpenSSL, from the documented format."""
        status, now = self.console("status"), int(time.time())
        head = [broker or status["broker_id"], sequence or status["sequence"] + 1, now + since_s, now + until_s]
        text = f"ternmq-command-1 {' '.join(map(str, head))}\n{line}\n"
        Path("command").write_text(text)
        run("openssl", "pkeyutl", "-sign", "-rawin", "-inkey", key, "-in", "command", "-out", "signature")
        return f"{Path('signature').read_bytes().hex()}\n{text}"

    def figures(self):
        return samples_in(metrics_at(self.ports["http"]))
