"""The libraries in the ISO builder's page. Run as a program, it prints their licences."""

import json
from dataclasses import dataclass
from pathlib import Path

from linked import Package, Use, output_of, owners_of

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True, order=True)
class NpmPackage:
    name: str
    version: str
    folder: Path

    def purl(self) -> str:
        return f"pkg:npm/{self.name.replace('@', '%40')}@{self.version}"

    def notice(self) -> str:
        return min(it for it in self.folder.iterdir() if it.name.upper().startswith("LICEN")).read_text()


def npm_packages() -> list[NpmPackage]:
    locked = json.loads((ROOT / "web/builder/package-lock.json").read_text())["packages"]
    return sorted(
        NpmPackage(path.rpartition("node_modules/")[2], facts["version"], ROOT / "web/builder" / path)
        for path, facts in locked.items()
        if path and not facts.get("dev")
    )


def debian_packages() -> dict[Package, Use]:
    questions = [*(f"-print-file-name={it}.a" for it in ("libc", "libc++", "libc++abi")), "-print-libgcc-file-name"]
    archives = [output_of("clang++-22", "--target=wasm32-wasi", "-Wno-deprecated", it).strip() for it in questions]
    headers = [f"/usr/include/{it}" for it in ("fmt/core.h", "toml++/toml.h", "xxhash.h")]
    by_use: list[tuple[Use, list[str]]] = [("header", headers), ("static", archives)]
    return {package: use for use, files in by_use for package in owners_of(files, ROOT)}


if __name__ == "__main__":
    print((ROOT / "LICENSE").read_text())
    libraries: list[Package | NpmPackage] = [*sorted(debian_packages()), *npm_packages()]
    for library in libraries:
        print(f"{'=' * 79}\n{library.name} {library.version}\n{'=' * 79}\n\n{library.notice()}")
    print(Path("/usr/share/common-licenses/Apache-2.0").read_text())
