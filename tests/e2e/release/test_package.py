"""The Debian package, the container's files, and a build from a fresh clone."""

import gzip
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import BIN, ROOT, PahoClient, free_port, run

pytestmark = pytest.mark.release

PAGES = {"ternmq": "man8/ternmq.8.gz", "ternmq-ctl": "man1/ternmq-ctl.1.gz", "ternmq-load": "man1/ternmq-load.1.gz"}
SERVICE = "/usr/libexec/ternmq/service"

# A copy-on-write view of this system, with its own loopback. Nothing that is done in it reaches the real one.
THROWAWAY_SYSTEM = """
set -e
mkdir layers && mount -t tmpfs tmpfs layers && cd layers && mkdir upper work root
mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root
mount -t proc proc root/proc && mount -t tmpfs -o mode=755 tmpfs root/run && mount --rbind /dev root/dev
ip link set lo up
cp "$1" root/run/ternmq.deb
echo entered && exec chroot root cat
"""
# Whatever runs in these ends with their first process.
NAMESPACES = ["unshare", "--mount", "--net", "--pid", "--kill-child"]


def need_namespaces():
    if os.geteuid() != 0 or run(*NAMESPACES, "true", check=False).returncode != 0:
        pytest.skip("it needs root, and namespaces")


def inside(first):
    """What runs a command in the namespaces and the root directory that `first` has made."""
    pid = Path(f"/proc/{first.child.pid}/task/{first.child.pid}/children").read_text().split()[0]
    return ["nsenter", "--target", pid, "--mount", "--net", "--pid", "--root", "--wd"]


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    directory = tmp_path_factory.mktemp("package")
    return Path(run(ROOT / "scripts/package", "--from", BIN.parent, "--output", directory).stdout.strip())


@pytest.fixture(scope="session")
def unpacked(package):
    run("dpkg-deb", "--extract", package, package.parent / "root")
    return package.parent / "root"


@pytest.fixture
def system(package, background):
    need_namespaces()
    first = background(*NAMESPACES, "sh", "-c", THROWAWAY_SYSTEM, "sh", package)
    first.wait_for("entered")
    first.write(b"in its root\n")
    first.wait_for("in its root")
    return inside(first)


def round_trip(port):
    with PahoClient(port) as client:
        client.subscribe("hello")
        client.publish("hello", "world")
        return client.receive().payload


def test_the_unpacked_package_serves_with_its_own_configuration(unpacked, serve):
    port = free_port()
    config = (unpacked / "etc/ternmq/ternmq.toml").read_text()
    config = config.replace("/var/lib/ternmq", "data").replace("port = 1883", f"port = {port}")
    broker = serve(config, program=unpacked / "usr/bin/ternmq")
    assert round_trip(port) == b"world"
    assert set(re.findall(r"listening on (\S+):\d+", broker.output)) <= {"127.0.0.1", "[::1]"}
    with_tls = re.sub(r"(?m)^#(?! )", "", config)
    Path("tls.toml").write_text(with_tls)
    assert "\nport = 8883" in with_tls
    run(unpacked / "usr/bin/ternmq", "-c", "tls.toml", "--check")


def test_installed_it_serves_as_its_own_user_and_then_takes_mosquittos_place(system, background):
    def shell(script):
        return run(*system, "sh", "-ec", script).stdout

    def start(command, ready="is ready"):
        broker = background(*system, "sh", "-ec", f"echo $$ >/run/pid; {command}")
        broker.wait_for(ready)
        return broker

    def stop(broker):
        shell("kill $(cat /run/pid)")
        assert broker.finish() == 0, broker.output

    def user_of_broker():
        return shell("id -un $(awk '/^Uid/ { print $3 }' /proc/$(cat /run/pid)/status)").strip()

    as_the_unit_does = f"set -a; . /etc/default/ternmq; {SERVICE} prepare; exec {SERVICE} start"
    shell("rm -f /etc/systemd/system/*/mosquitto.service; dpkg --no-triggers -i /run/ternmq.deb")
    # What systemd would make.
    shell("install -d -o ternmq /run/ternmq /var/lib/ternmq")
    assert shell("ls /etc/systemd/system/multi-user.target.wants/ternmq.service")
    ours = start(as_the_unit_does)
    assert shell("mosquitto_pub -r -t a -m hi; mosquitto_sub -t a -C 1") == "hi\n"
    assert (user_of_broker(), shell("ternmq-ctl reload")) == ("ternmq", "reloaded; closed clients: 0\n")
    stop(ours)

    shell(f"TERNMQ_CONFIG=mosquitto.conf {SERVICE} prepare; echo log_dest stderr >/etc/mosquitto/conf.d/log.conf")
    theirs = start("exec mosquitto -c /etc/mosquitto/mosquitto.conf", ready=" running")
    shell("mosquitto_sub -c -i away -q 1 -t b -E; mosquitto_pub -q 1 -t b -m queued")
    stop(theirs)
    shell("rm -r /run/mosquitto; sed -i s/^#TERNMQ_CONFIG/TERNMQ_CONFIG/ /etc/default/ternmq")
    ours = start(as_the_unit_does)
    assert shell("mosquitto_sub -c -i away -q 1 -t b -C 1") == "queued\n"
    assert (user_of_broker(), shell("ternmq-ctl reload")) == ("mosquitto", "reloaded; closed clients: 0\n")
    assert "is ready" in shell("cat /var/log/mosquitto/mosquitto.log")
    stop(ours)

    # The TOML file that comes of it goes on with the same sessions. Without its paths it still has a place to store.
    shell("ternmq-ctl config import /etc/mosquitto/mosquitto.conf -o /etc/ternmq/ternmq.toml --force")
    shell("echo TERNMQ_USER=mosquitto >/etc/default/ternmq")
    ours = start(as_the_unit_does)
    assert 'storage is on, in "/var/lib/mosquitto/mosquitto.db.ternmq"' in ours.output
    stop(ours)
    shell("sed -i '/mosquitto.db/d' /etc/ternmq/ternmq.toml")
    ours = start(f"export STATE_DIRECTORY=/var/lib/ternmq; {as_the_unit_does}")
    assert 'storage is on, in "/var/lib/mosquitto/ternmq"' in ours.output
    stop(ours)

    assert "data stays in /var/lib/ternmq" in shell("dpkg --no-triggers --purge ternmq")
    assert shell("find /etc /usr/bin -name '*ternmq*'") == ""


def test_it_does_not_take_the_port_from_a_mosquitto_in_use(system):
    wants = "/etc/systemd/system/multi-user.target.wants"
    run(*system, "ln", "-sf", "/lib/systemd/system/mosquitto.service", wants)
    install = [*system, "dpkg", "--no-triggers", "-i", "/run/ternmq.deb"]
    assert "TERNMQ_CONFIG=/etc/mosquitto/mosquitto.conf" in run(*install).stdout
    run(*install)
    assert "ternmq" not in run(*system, "ls", wants).stdout


def test_systemd_accepts_the_unit_and_finds_it_confined(unpacked):
    if not shutil.which("systemd-analyze"):
        pytest.skip("there is no systemd here")
    unit = (unpacked / "usr/lib/systemd/system/ternmq.service").read_text()
    Path("ternmq.service").write_text(re.sub(r"(?m)^(Exec\w+=[+!])", rf"\1{unpacked}", unit))
    assert "ternmq" not in run("systemd-analyze", "verify", "--man=no", "./ternmq.service").stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=30", "./ternmq.service")


def test_the_manual_pages_name_every_subcommand_and_option(unpacked):
    for program, page in PAGES.items():
        roff = gzip.decompress((unpacked / "usr/share/man" / page).read_bytes()).decode()
        shown = run("groff", "-man", "-Tascii", "-ww", "-P-cbou", input=roff)
        assert shown.stderr == ""
        pending = [[]]
        for words in pending:
            usage, _, subcommands = run(BIN / program, *words, "--help").stdout.partition("Subcommands:")
            pending += [[*words, it] for it in re.findall(r"(?m)^  (\S+)", subcommands)]
            section = shown.stdout.split(f"\n   {' '.join([program, *words])}\n")[1] if words else shown.stdout
            section = re.split(r"\n   \S", section)[0]
            assert [it for it in re.findall(r"--[\w-]+", usage) if it not in section] in ([], ["--help"]), words


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("ternmq-ctl cl", "clients client"),
        ("ternmq-ctl manage --signing-key k re", "remove-device revoke remove-account reload reset-time-floor reboot"),
        ("ternmq-ctl config pack --d", "--disk-key --development"),
        ("ternmq-ctl log-level w", "warning"),
        ("ternmq-ctl manage --signing-key ", ""),
        ("ternmq --event-loop a", "auto asio"),
        ("ternmq-load fan", "fan-out fan-in"),
    ],
)
def test_completion_follows_the_help(line, offers):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _ternmq; echo "${COMPREPLY[*]}"'
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    done = run("bash", "-c", script, ROOT / "packaging/completion.bash", *line.split(" "), env=environment)
    assert done.stdout == offers + "\n"


def test_the_images_files_suffice_for_its_commands(background):
    need_namespaces()
    run(ROOT / "docker/assemble", BIN, "image")
    dockerfile = (ROOT / "docker/Dockerfile").read_text()

    def words(instruction):
        return re.findall(r'"(.+?)"', re.search(rf"(?m)^{instruction} .*", dockerfile)[0])

    user = re.search(r"(?m)^USER (.+)", dockerfile)[1]
    contained = ["chroot", f"--userspec={user}", "image"]
    # Like most that are mounted, this configuration names no data directory.
    mounted = Path("image/etc/ternmq/ternmq.toml")
    mounted.write_text(re.sub(r"(?m)^directory = .*", "", mounted.read_text()))
    environment = os.environ | dict(re.findall(r"(?m)^ENV (\w+)=(.*)", dockerfile))
    volume = re.search(r"(?m)^VOLUME (.+)", dockerfile)[1]
    # The shell stays the first process, since a change of user would undo --kill-child.
    enter = 'mkdir image/proc && mount -t proc proc image/proc && ip link set lo up && "$@"; exit'
    first = background(
        *NAMESPACES, "sh", "-c", enter, "sh", *contained, *words("ENTRYPOINT"), *words("CMD"), env=environment
    )
    first.wait_for("is ready")
    assert f'storage is on, in "{volume}"' in first.output
    as_user = [*inside(first), *contained]
    run(*as_user, *words("HEALTHCHECK"))
    load = run(*as_user, "/usr/bin/ternmq-load", "ping-pong", "--seconds", 0.1, "--warm-up", 0, "--json")
    assert re.search(r'"delivered":[1-9]', load.stdout)


@pytest.mark.long
def test_a_fresh_clone_builds_and_serves(background, serve):
    run("git", "clone", "--quiet", ROOT.as_uri(), "clone")
    build = background("clone/scripts/package", "--output", "out")
    assert build.child.wait() == 0, build.output[-3000:]
    run("dpkg-deb", "--extract", *Path("out").iterdir(), "root")
    shutil.rmtree("clone")
    port = free_port()
    serve(f"user root\nlistener {port} localhost\nallow_anonymous true\n", name="m.conf", program="root/usr/bin/ternmq")
    assert round_trip(port) == b"world"
