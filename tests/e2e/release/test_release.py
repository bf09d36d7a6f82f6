"""scripts/release, the check of its libraries, and ternmq-ctl release verify."""

import hashlib
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import BIN, ROOT, ctl, make_signer, run

RELEASE = ROOT / "scripts/release"


def with_archive(*updates, suite="stable-security"):
    """An environment in which apt knows one archive, a folder with these packages: a name, version and architecture."""
    archive = Path("archive").resolve()
    shutil.rmtree(archive, ignore_errors=True)
    sums = ""
    for architecture in ("amd64", "arm64"):
        index = archive / "dists" / suite / (name := f"main/binary-{architecture}/Packages")
        index.parent.mkdir(parents=True)
        entries = [it for it in [*updates, ("unrelated", "1", architecture)] if it[2] == architecture]
        index.write_text(
            "".join("Package: {}\nVersion: {}\nArchitecture: {}\nFilename: x\n\n".format(*it) for it in entries)
        )
        sums += f" {hashlib.sha256(index.read_bytes()).hexdigest()} {index.stat().st_size} {name}\n"
    (archive / "dists" / suite / "Release").write_text(
        f"Suite: {suite}\nDate: Sat, 01 Jan 2000 00:00:00 UTC\nSHA256:\n{sums}"
    )
    (archive / "sources.list").write_text(f"deb [trusted=yes] file:{archive} {suite} main\n")
    (archive / "apt.conf").write_text(f'Dir::Etc::sourcelist "{archive}/sources.list";\nDir::Etc::sourceparts "-";\n')
    return os.environ | {"APT_CONFIG": str(archive / "apt.conf")}


def uses_in(bill, name, architecture):
    (component,) = (it for it in bill["components"] if it["name"] == name and it.get("purl", "").endswith(architecture))
    return {(it["name"].removeprefix("ternmq:"), it["value"]) for it in component["properties"]}


@pytest.mark.release
@pytest.mark.aarch64
@pytest.mark.long
def test_a_release_has_its_files_names_what_is_linked_and_verifies():
    signer = make_signer("release.key")
    done = run(RELEASE, "--key", "release.key", "--from", BIN.parent, "--output", "out", env=with_archive())
    assert f"signer: {signer}" in done.stdout
    names = [re.sub(r"[-_]\d+\.\d+\.\d+", "", it.name) for it in sorted(Path("out").iterdir())]
    assert names == [
        *["NOTICES.txt", "SHA256SUMS", "SHA256SUMS.sig", "ternmq-builder.tar.gz"],
        *["ternmq-diagnostic.img.xz", "ternmq-diagnostic.qcow2"],
        *["ternmq-template.iso", "ternmq-tools-linux-x86_64.tar.gz", "ternmq.cdx.json", "ternmq_amd64.deb"],
    ]
    assert ctl("release", "verify", "out", "--signer", signer).stdout.count("is sound") == 8
    run("sha256sum", "--check", "SHA256SUMS", cwd="out")

    bill = json.loads((path := next(Path("out").glob("*.cdx.json"))).read_text())
    assert ("static", "ternmq-kernel-x86_64") in uses_in(bill, "libssl-dev", "amd64")
    assert ("static", "ternmq") not in uses_in(bill, "libssl-dev", "amd64")
    assert ("shared", "ternmq") in uses_in(bill, "libssl3", "amd64")
    assert ("static", "ternmq-kernel-aarch64") in uses_in(bill, "musl-dev", "arm64")
    assert ("header", "ternmq-ctl") in uses_in(bill, "libtomlplusplus-dev", "amd64")
    assert ("bundled", "ternmq-boot-loader") in uses_in(bill, "grub-efi-arm64-bin", "arm64")
    assert ("static", "ternmq-builder") in uses_in(bill, "wasi-libc", "all")
    assert "pkg:npm/%40peculiar/x509@" in path.read_text()
    assert "gtest" not in path.read_text()
    notices = Path("out/NOTICES.txt").read_text()
    assert all(it in notices for it in ("Rich Felker", "Apache License", "GNU GENERAL PUBLIC LICENSE", "Mark Gillard"))

    def check(*updates, **options):
        return run(ROOT / "scripts/check-libraries", path, env=with_archive(*updates, **options), check=False)

    assert check(("libssl3", "99", "amd64"), ("libssl-dev", "1", "arm64")).returncode == 0
    assert "no security archive" in check(suite="stable").stderr
    behind = with_archive(("libssl-dev", "99", "arm64"))
    done = run(RELEASE, "--key", "release.key", "--from", BIN.parent, "--output", "old", env=behind, check=False)
    assert re.search("libssl-dev .* for arm64 is behind the security update 99", done.stderr)
    assert (done.returncode, list(Path().glob("old*"))) == (1, [])


@pytest.fixture
def signed():
    """A release of two files, signed by OpenSSL's own tool."""
    signer = make_signer("release.key")
    Path("out").mkdir()
    for name in ("a.iso", "b.deb"):
        Path("out", name).write_text(name)

    def sign(sums):
        Path("out/SHA256SUMS").write_text(sums)
        run(
            "openssl",
            "pkeyutl",
            "-sign",
            "-rawin",
            "-inkey",
            "release.key",
            "-in",
            "out/SHA256SUMS",
            "-out",
            "out/SHA256SUMS.sig",
        )

    def verify(*files, by=signer):
        done = ctl("release", "verify", "out", *files, "--signer", by, check=False)
        return "" if done.returncode == 0 else done.stdout + done.stderr

    sign(run("sha256sum", "a.iso", "b.deb", cwd="out").stdout)
    verify.sign = sign
    return verify


def test_verify_refuses_an_altered_or_missing_file_and_checks_only_what_is_named(signed):
    run("openssl", "pkey", "-in", "release.key", "-pubout", "-out", "release.pub")
    assert signed() == signed(by="release.pub") == ""
    Path("out/b.deb").unlink()
    assert '"b.deb" is missing' in signed()
    assert signed("a.iso") == signed("out/a.iso") == ""
    assert "is not in" in signed("elsewhere/a.iso")
    assert "is not part of this release" in signed("c.iso")
    Path("out/a.iso").write_text("a.isO")
    assert '"a.iso" was altered' in signed("a.iso")


def test_verify_refuses_altered_sums_another_key_and_names_that_lead_out(signed):
    assert "not signed by" in signed(by=make_signer("other.key"))
    sums = Path("out/SHA256SUMS").read_text()
    Path("out/SHA256SUMS").write_text(sums.splitlines()[0] + "\n")
    assert "SHA256SUMS was altered" in signed()
    for bad, cause in [
        (sums.replace("a.iso", "../a.iso"), "has a line"),
        (sums + sums, "has a line"),
        ("\n", "lists no file"),
    ]:
        signed.sign(bad)
        assert cause in signed()
    Path("out/SHA256SUMS.sig").write_text("<html>")
    assert "is not an Ed25519 signature" in signed()


@pytest.mark.release
def test_release_wants_an_ed25519_key():
    assert "is not an Ed25519 private key" in run(RELEASE, "--key", "ca.key", "--from", BIN.parent, check=False).stderr
