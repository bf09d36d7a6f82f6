"""Finds the Debian packages whose code is in each product, from what the linker and the compiler really read."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

ARM_ROOT = Path(__file__).resolve().parents[2] / "build/aarch64-root"
FIELDS = "${Package} ${Version} ${Architecture} ${source:Package}\n"
# These packages' headers contain only declarations.
WITHOUT_CODE = re.compile("libc6-dev|linux-libc-dev|libgcc-")

# "header" code is compiled into the product, like "static" code. GRUB is "bundled" beside the kernel.
Use = Literal["static", "header", "bundled", "shared"]


@dataclass(frozen=True, order=True)
class Package:
    name: str
    version: str
    architecture: str
    source: str
    root: Path = Path("/")

    def notice(self) -> str:
        """A package may leave its notice to another of the same source."""
        for root in (self.root, Path("/")):
            folder = root / "usr/share/doc" / self.name
            for it in (folder, Path("/usr/share/doc") / folder.resolve().name):
                if (it / "copyright").exists():
                    return (it / "copyright").read_text()
        raise SystemExit(f"{self.name} has no copyright file in /usr/share/doc; install it with its documents")


def output_of(*command: str | Path) -> str:
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, env=os.environ | {"LC_ALL": "C"}
    ).stdout


def installed_owners(paths: set[Path]) -> set[Package]:
    # dpkg may know a file by its path from before the /usr merge.
    aliases = {str(it).removeprefix("/usr") for it in paths}
    listing = subprocess.run(["dpkg-query", "--search", *paths, *aliases], capture_output=True, text=True).stdout
    owners = {path: names.split(", ")[0] for names, _, path in (it.partition(": ") for it in listing.splitlines())}
    names = {it: owners.get(str(it)) or owners.get(str(it).removeprefix("/usr")) or "" for it in paths}
    if strays := sorted(str(path) for path, name in names.items() if not name):
        raise SystemExit(f"{strays[0]} is in the build, but no Debian package has it, so its version is unknown")
    lines = output_of("dpkg-query", "--show", "--showformat", FIELDS, *set(names.values())) if names else ""
    return {parse_package(it, Path("/")) for it in lines.splitlines()}


def parse_package(line: str, root: Path) -> Package:
    name, version, architecture, source = line.split()
    return Package(name, version, architecture, source, root)


def unpacked_owners(paths: set[Path]) -> set[Package]:
    names = {f"./{it.relative_to(ARM_ROOT)}" for it in paths}
    return {
        parse_package(output_of("dpkg-deb", "--show", "--showformat", FIELDS, deb), ARM_ROOT)
        for deb in (ARM_ROOT.glob("debs/*.deb") if names else [])
        if names & set(re.findall(r" (\./\S+)", output_of("dpkg-deb", "--contents", deb)))
    }


def owners_of(files: list[str], build: Path) -> set[Package]:
    """The packages that own the files. The project's own files are skipped."""
    paths = {(build / it).resolve() for it in files}
    unpacked = {it for it in paths if it.is_relative_to(ARM_ROOT)}
    own = (ARM_ROOT.parents[1], build.resolve())
    return unpacked_owners(unpacked) | installed_owners({it for it in paths if not any(map(it.is_relative_to, own))})


def uses_in(build: Path, programs: list[str]) -> dict[Package, Use]:
    """The programs are named as the build's targets are."""
    maps = "".join(it.read_text() for it in (build / f"{name}.map" for name in programs) if it.exists())
    if not maps:
        raise SystemExit(f"{build} has no linker map of {programs[0]}; build it first")
    objects = re.findall(r"(?m)^.*\.o$", output_of("ninja", "-C", build, "-t", "inputs", *programs))
    headers = re.findall(r"(?m)^    (.+)$", output_of("ninja", "-C", build, "-t", "deps", *objects))
    hosted = [build / it for it in programs if not it.endswith(".elf")]
    # Libraries in LD_PRELOAD are not dependencies.
    loaded = "".join(output_of("env", "--unset=LD_PRELOAD", "ldd", it) for it in hosted)
    shared = owners_of(re.findall(r"=> (\S+)", loaded), build)
    static = owners_of(re.findall(r"(?m)^(\S.*?\.a)\(", maps), build)
    sources = {it.source for it in shared}
    with_code = {it for it in owners_of(headers, build) if it.source not in sources and not WITHOUT_CODE.match(it.name)}
    by_use: list[tuple[Use, set[Package]]] = [("shared", shared), ("header", with_code), ("static", static)]
    return {package: use for use, packages in by_use for package in packages}


def find_products(build: Path) -> dict[str, dict[Package, Use]]:
    kernel = [f"unikernel/ternmq-{it}.elf" for it in ("unikernel", "worker", "kernel")]
    grub = ["/usr/lib/grub/i386-pc/kernel.img", "/usr/lib/grub/x86_64-efi/kernel.img"]
    grub.append(str(ARM_ROOT / "usr/lib/grub/arm64-efi/kernel.img"))
    return {
        **{it: uses_in(build, [f"bin/{it}"]) for it in ("ternmq", "ternmq-ctl", "ternmq-load")},
        "ternmq-kernel-x86_64": uses_in(build, kernel),
        "ternmq-kernel-aarch64": uses_in(build / "aarch64", kernel),
        "ternmq-boot-loader": dict.fromkeys(owners_of(grub, build), "bundled"),
    }
