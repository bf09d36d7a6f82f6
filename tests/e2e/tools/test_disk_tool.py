"""ternmq-ctl disk and telemetry, and the golden files of the stored formats."""

import csv
import io
import json
import lzma
import os
import shutil
import struct
import tarfile
import zlib
from itertools import takewhile
from pathlib import Path

import pytest
from harness import MUTUAL_TLS, OPEN_PLAIN, ROOT, STORED, PahoClient, RawClient, ctl, packet, run

GOLDEN = ROOT / "tests/storage/golden"


def refusal(*arguments):
    done = ctl(*arguments, check=False)
    assert done.returncode != 0
    return done.stderr


def retain(serve, topic, payload, config=STORED):
    broker = serve(config)
    with PahoClient(broker.port()) as source:
        source.publish(topic, payload, retain=True)
    assert broker.stop() == 0


def retained(serve, directory, more=""):
    broker = serve(f'{OPEN_PLAIN}[storage]\ndirectory = "{directory}"\n{more}')
    with PahoClient(broker.port()) as reader:
        reader.subscribe("#")
        reader.publish("end")
        found = {
            it.topic: it.payload.decode() for it in takewhile(lambda it: it.topic != "end", iter(reader.receive, None))
        }
    assert broker.stop() == 0
    return found


def logged(place, *more):
    return [json.loads(it)["payload"] for it in ctl("telemetry", "#", "--disk", place, *more).stdout.splitlines()]


def content_of(directory):
    return {it.name: it.read_bytes() for it in Path(directory).iterdir()}


def test_state_moves_from_a_directory_to_an_image_and_back_and_a_dry_run_moves_nothing(serve):
    retain(serve, "devices/d/telemetry/t", "21.5")
    before = content_of("data")
    assert "nothing was changed" in ctl("disk", "migrate", "data", "disk.img").stdout
    assert not Path("disk.img").exists()
    ctl("disk", "key", "disk.key")
    ctl("disk", "migrate", "data", "disk.img", "--apply", "--new-key", "disk.key", "--sector-bytes", 4096)
    assert content_of("data") == before
    assert "retained messages: 1\n" in ctl("disk", "inspect", "disk.img", "--key", "disk.key").stdout
    assert "21.5" in ctl("telemetry", "#", "--disk", "disk.img", "--disk-key", "disk.key").stdout
    ctl("disk", "migrate", "disk.img", "back", "--apply", "--key", "disk.key")
    assert retained(serve, "back", 'key_file = "disk.key"') == {"devices/d/telemetry/t": "21.5"}

    retain(serve, "newer", "1")
    ctl("disk", "migrate", "data", "copy", "--apply")
    assert "holds a store already" in refusal("disk", "migrate", "data", "copy", "--apply")
    retain(serve, "newest", "2")
    ctl("disk", "migrate", "data", "copy", "--apply", "--replace")
    assert len(retained(serve, "copy")) == 3


def test_a_backup_restores_the_state_of_its_time_here_or_elsewhere(serve):
    retain(serve, "devices/d/telemetry/old", "1")
    ctl("disk", "backup", "data", "saved")
    retain(serve, "devices/d/telemetry/new", "2")
    ctl("disk", "restore", "data")
    assert len(retained(serve, "data")) == 2
    for place in ("data", "elsewhere"):
        ctl("disk", "restore", place, "--from", "saved")
        ctl("disk", "check", place)
        assert retained(serve, place) == {"devices/d/telemetry/old": "1"}
    assert (logged("saved"), logged("elsewhere"), logged("data")) == (["1"], ["1"], ["1", "2"])
    assert "exists" in refusal("disk", "backup", "data", "saved")


def test_a_fresh_backup_is_sound_until_a_bit_of_it_flips(serve):
    retain(serve, "devices/d/telemetry/t", "the true value")
    ctl("disk", "backup", "data", "saved")
    before = content_of("saved")
    checked, inspected = ctl("disk", "check", "saved"), ctl("disk", "inspect", "saved")
    assert (checked.stdout, checked.stderr, inspected.stderr) == ("saved is sound\n", "", "")
    assert "is a ternmq backup" in inspected.stdout
    assert "retained messages: 1\n" in inspected.stdout
    assert content_of("saved") == before
    for name in ("backup-a.00000000", "telemetry.00000000"):
        Path("saved", name).write_bytes(before[name].replace(b"the true value", b"the trud value"))
        assert "saved is damaged" in refusal("disk", "check", "saved")
        Path("saved", name).write_bytes(before[name])


@pytest.mark.parametrize("key", [[], ["--key", "disk.key"]], ids=["plain", "encrypted"])
def test_a_backup_of_a_running_broker_is_current_and_has_its_telemetry(serve, key):
    ctl("disk", "key", "disk.key")
    setting = 'key_file = "disk.key"' if key else ""
    broker = serve(STORED + setting)
    broker.wait_for("made a backup")
    expected = {f"devices/d/telemetry/{number}": str(number) * 100_000 for number in range(8)}
    with PahoClient(broker.port()) as source:
        for topic, payload in expected.items():
            source.publish(topic, payload, retain=True)
        assert "is using it" in refusal("disk", "restore", "data", *key)
        assert "verified it" in ctl("disk", "backup", "data", "live", *key).stdout
        ctl("disk", "backup", "data", "keyless")
        source.publish("devices/d/telemetry/later", "1", retain=True)
    assert broker.stop() == 0
    assert any(b"devices/d" in it for it in content_of("live").values()) != bool(key)
    ctl("disk", "check", "keyless", *key)
    ctl("disk", "restore", "restored", "--from", "live", *key)
    assert retained(serve, "restored", setting) == expected
    assert logged("restored", *(["--disk-key", "disk.key"] if key else [])) == list(expected.values())


def raise_version(file, magic):
    """With the checksum right, as a later release would write it."""
    with Path(file).open("r+b") as opened:
        content = opened.read(128 << 20)
        for at in (it for it in range(0, len(content), 4096) if content.startswith(magic, it)):
            block = magic + struct.pack("<I", 5) + content[at + 12 : at + 4092]
            opened.seek(at)
            opened.write(block + struct.pack("<I", zlib.crc32(block)))


@pytest.mark.parametrize("verb", ["inspect", "check", "restore"])
def test_a_newer_or_foreign_format_is_refused_by_name_and_left_untouched(serve, verb):
    retain(serve, "t", "1")
    raise_version("data/envelope.00000000", b"tmqenvlp")
    before = content_of("data")
    assert "it is a ternmq store of version 5" in refusal("disk", verb, "data")
    assert content_of("data") == before
    Path("foreign.img").write_bytes(bytes(4 << 20))
    run("/usr/sbin/sgdisk", "--new", "1", "foreign.img")
    Path("mosquitto.db").write_bytes(b"\0\xb5\0mosquitto db" + bytes(5000))
    for name, what in (("foreign.img", "a GPT with 1 partition"), ("mosquitto.db", "Mosquitto's persistence file")):
        before = Path(name).read_bytes()
        assert f"it is not a ternmq disk: it holds {what}" in refusal("disk", verb, name)
        assert Path(name).read_bytes() == before


def test_a_newer_disk_is_refused():
    ctl("disk", "create", "disk.img")
    raise_version("disk.img", b"tmqsuper")
    assert "it is a ternmq disk of version 5" in refusal("disk", "restore", "--empty", "disk.img")
    assert "too small" in refusal("disk", "create", "small.img", "--size", "100M")
    assert not Path("small.img").exists()


def test_telemetry_comes_by_filter_and_time_within_the_callers_rights(serve):
    broker = serve(STORED + MUTUAL_TLS)
    payloads = [b'{"a": 1,\n"b": "\xc3\xa9"}', b"\xff\0", b"=1+1", b"-3.5", b"%d," * 200_000 % (*range(200_000),)]
    with PahoClient(broker.port()) as source:
        for payload in payloads:
            source.publish("devices/a/telemetry/x", payload)
        source.publish("devices/b/telemetry/x", "other")
        source.publish("devices/a/status", "not telemetry")

    def as_identity(name):
        files = ["--ca", "ca.crt", "--cert", f"{name}.crt", "--key", f"{name}.key"]
        return ["--host", "localhost", "--port", broker.port("TLS"), *files]

    def read(*arguments):
        return [json.loads(it) for it in ctl("telemetry", *arguments, *as_identity("dashboard")).stdout.splitlines()]

    lines = read("devices/a/#", "--from", "1h")
    assert [it.get("payload") for it in lines] == [payloads[0].decode(), None, "=1+1", "-3.5", payloads[4].decode()]
    assert (lines[1]["payload_base64"], lines[4].get("cut_from_bytes"), lines[0]["qos"]) == ("/wA=", None, 1)
    assert read("devices/#", "--from", lines[1]["time"], "--to", lines[3]["time"]) == lines[1:3]
    assert read("devices/#", "--to", "2001-02-03 04:05+01:00") == []
    plain = ["--host", "127.0.0.1", "--port", broker.port()]
    rows = list(
        csv.DictReader(io.StringIO(ctl("telemetry", "#", "--format", "csv", "--to", lines[4]["time"], *plain).stdout))
    )
    assert [it["payload"] for it in rows] == [payloads[0].decode(), "ff00", b"=1+1".hex(), "-3.5"]

    assert "no rule lets this client" in refusal("telemetry", "devices/#", *as_identity("sensor"))
    assert "needs --ca" in refusal("telemetry", "#", "--host", "localhost", "--port", broker.port("TLS"))
    assert "is not a time" in refusal("telemetry", "#", "--from", "2026-02-30", *plain)
    assert "is not a topic filter" in refusal("telemetry", "a/#/b", *plain)
    assert "is using it" in refusal("telemetry", "#", "--disk", "data")
    ctl("disk", "backup", "data", "copy")
    ctl("disk", "restore", "restored", "--from", "copy")
    stored = ctl("telemetry", "devices/a/#", "--disk", "restored").stdout
    assert [json.loads(it) for it in stored.splitlines()] == lines


# Each golden file was left by a kill. It has the same state, of which a part is in its journal alone.
@pytest.mark.parametrize("name", sorted(it.name for it in GOLDEN.glob("*.xz")))
def test_the_golden_files_open_whole(serve, name):
    key = ["--key", GOLDEN / "encrypted-v1.key"] if name.startswith("encrypted") else []
    if name.startswith("disk"):
        with lzma.open(GOLDEN / name) as packed, Path("disk.img").open("wb") as image:
            for piece in iter(lambda: packed.read(1 << 20), b""):
                image.seek(len(piece), os.SEEK_CUR) if piece.count(0) == len(piece) else image.write(piece)
            image.truncate()
        ctl("disk", "migrate", "disk.img", "data", "--apply")
    else:
        with tarfile.open(GOLDEN / name) as archive:
            archive.extractall()
    if name.startswith("backup"):
        shutil.move("data", "saved")
        assert ctl("disk", "check", "saved").stdout == "saved is sound\n"
        ctl("disk", "restore", "data", "--from", "saved")
    if name != "backup-v1.tar.xz":
        assert logged("data", *(["--disk-key", key[1]] if key else [])) == ["early", "late"]
    ctl("disk", "check", "data", *key)

    broker = serve(STORED + (f'key_file = "{key[1]}"' if key else "") + "\n[server]\nwill_wait_max_s = 2")
    reader = RawClient(broker.port(), "reader", clean=False)
    assert reader.read() == (0x62, b"\0\1")
    assert reader.read() == (0x3C, b"\0\3q/2\0\2sent")
    assert [reader.read_message() for _ in range(2)] == [("q/1", b"queued early"), ("q/1", b"queued late")]
    assert RawClient(broker.port(), "member", clean=False).read_message() == ("jobs", b"shared")
    source = RawClient(broker.port(), "source", clean=False)
    source.socket.sendall(packet(0x3C, b"\0\3q/2\0\7again"))
    assert source.read() == (0x50, b"\0\7")
    with PahoClient(broker.port()) as late:
        late.subscribe("large")
        assert late.receive().payload == b"L" * 140_000
        if "v4" in name:
            late.subscribe("staged")
            assert late.receive().payload == b"S" * 1_100_000
    assert reader.read_message() == ("q/will", b"gone")
