import os
import re
import shutil

import browser
import pytest
import qemu
import tap
from conf_broker import ConfBroker
from fleet import Fleet
from guests import HALTED, PLAIN_PORT, READY, TLS_PORT, Monitor
from harness import BIN, DAEMON, MUTUAL_TLS, NO_STORAGE, OPEN_PLAIN, ROOT, Process, ctl, make_signer
from namespaces import Namespace


@pytest.fixture(scope="session")
def issued(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    for what in (
        ["ca"],
        ["server", "localhost", "127.0.0.1", "192.0.2.10"],
        ["device", "sensor"],
        ["service", "dashboard"],
    ):
        ctl("cert", *what, "--dir", directory)
    return directory


@pytest.fixture(autouse=True)
def in_own_directory(issued, tmp_path, monkeypatch):
    """Each test runs in a directory that has a CA and its certificates."""
    shutil.copytree(issued, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)


@pytest.fixture
def background():
    started = []

    def start(*command, **options):
        started.append(Process(*command, **options))
        return started[-1]

    yield start
    for process in started:
        process.child.kill()
        process.finish()


@pytest.fixture
def serve(background, tmp_path):
    """Starts ternmq. It must then stop cleanly, which is also how the sanitizers report.

    Brokers share a data directory only if their configurations name it.
    """
    brokers = []

    def start(config, *flags, name="ternmq.toml", ready="is ready", program=DAEMON, env=os.environ, **options):
        (tmp_path / name).write_text(config)
        env = {"STATE_DIRECTORY": str(tmp_path / f"state-{len(brokers) + 1}"), **env}
        brokers.append(background(program, "-c", name, *flags, env=env, **options))
        brokers[-1].wait_for(ready)
        return brokers[-1]

    yield start
    for broker in brokers:
        assert broker.stop() == 0, broker.output[-5000:]


@pytest.fixture
def conf(request, background):
    """A broker for a mosquitto.conf: ternmq, unless `observes` chooses. Its files must have each option named there."""
    program, options = getattr(request, "param", ("ternmq", ""))
    made = ConfBroker(program, background)
    yield made
    made.stop()
    for option in options.split():
        assert re.search(f"^{re.escape(option)}[ ]", made.texts.replace("_opt_", "_opt_ "), re.MULTILINE), option


GUESTS = [
    pytest.param("direct-2", marks=pytest.mark.release),
    *(pytest.param(it, marks=[pytest.mark.release, pytest.mark.long]) for it in ("direct-1", "seabios-2", "ovmf-1")),
]


@pytest.fixture(params=["io_uring-1", "io_uring-3", "asio-1", "asio-3", *GUESTS])
def broker(request, serve):
    loop, shards = request.param.split("-")
    flags = ["--event-loop", loop, "--shards", shards]
    if loop in ("io_uring", "asio"):
        return serve(NO_STORAGE + OPEN_PLAIN + MUTUAL_TLS, *flags)
    if request.node.get_closest_marker("heavy") and not qemu.has_kvm():
        pytest.skip("there is no KVM, and an emulated CPU is too slow for this")
    launcher = {"program": ROOT / "tests/e2e/support/guest_broker.py", "env": os.environ | {"TERNMQ_BIN": str(BIN)}}
    return serve(NO_STORAGE + OPEN_PLAIN + MUTUAL_TLS, *flags, "--memory", 2560, **launcher)


@pytest.fixture(params=["daemon", pytest.param("guest", marks=pytest.mark.release)])
def fleet(request, background):
    made = Fleet(request.param, background)
    yield made
    if not made.is_guest:
        assert made.process.stop() == 0, made.process.output[-5000:]


@pytest.fixture
def boot(background):
    def start(*flags, card=True, until=READY, **machine):
        monitor = Monitor()
        network = qemu.user_network([(0, PLAIN_PORT), (0, TLS_PORT)])
        guest = background(*qemu.machine(**machine), *monitor.flags, *network, *flags, *(qemu.card() if card else []))
        guest.monitor = monitor
        guest.wait_for_line(until, unless=HALTED)
        return guest

    return start


@pytest.fixture
def with_tags(monkeypatch):
    """The flags of an Arm machine with signed returns and memory tags, in a QEMU that gets them right."""
    monkeypatch.setenv("PATH", str(ROOT / "build/qemu/usr/bin"), prepend=":")
    return ["-machine", "mte=on", "-cpu", "max,pauth-impdef=on"]


@pytest.fixture
def private_network():
    if not tap.is_possible():
        pytest.skip("a tap takes root")
    namespace = Namespace()
    with namespace.entered():
        yield namespace
    namespace.close()


@pytest.fixture
def boot_on_tap(private_network, background):
    guests = []

    def start(*pack_flags, **options):
        guests.append(tap.boot(background, *pack_flags, **options))
        return guests[-1]

    yield start
    for guest in guests:
        assert "FATAL" not in guest.output, guest.output[-2000:]


@pytest.fixture(params=["daemon", "guest"])
def either(request, private_network):
    """Starts a broker with 64 MiB, no storage and these settings, at the same address and ports on both platforms."""

    def start(more=""):
        if request.param == "guest":
            return request.getfixturevalue("boot_on_tap")(*tap.STATIC, more=more, memory_mib=64)
        return request.getfixturevalue("serve")(tap.settings_for_daemon(more) + NO_STORAGE)

    start.is_guest = request.param == "guest"
    return start


@pytest.fixture(scope="session")
def chromium():
    with browser.start_chromium() as driver:
        yield driver


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """A folder with the builder under some/prefix/current, and the key that signed its release."""
    root = tmp_path_factory.mktemp("published")
    signer = make_signer(root / "release.key")
    browser.mirror(browser.make_release(root / "source", root / "release.key").as_uri(), signer, root / "some/prefix")
    return root


@pytest.fixture
def page(chromium, published):
    with browser.serving(published) as url:
        opened = browser.Page(chromium, f"{url}/some/prefix/current/")
        opened.open()
        yield opened
        assert [it["message"] for it in chromium.get_log("browser") if it["source"] != "network"] == []
