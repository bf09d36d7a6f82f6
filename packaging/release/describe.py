"""Writes a build's CycloneDX bill of materials and licence notices. Usage: describe.py BUILD VERSION SBOM NOTICES"""

import datetime
import json
import os
import platform
import re
import sys
import urllib.parse
from pathlib import Path

from builder import debian_packages, npm_packages
from linked import Package, Use, find_products

Products = dict[str, dict[Package, Use]]
BUILDER = "ternmq-builder"


def purl_of(package: Package) -> str:
    system = platform.freedesktop_os_release()["ID"]
    name, version = (urllib.parse.quote(it, safe=":~") for it in (package.name, package.version))
    return f"pkg:deb/{system}/{name}@{version}?arch={package.architecture}"


def component_of(package: Package, products: Products) -> dict[str, object]:
    facts = [("source", package.source), ("architecture", package.architecture)]
    facts += [(uses[package], product) for product, uses in products.items() if package in uses]
    return {
        "type": "library",
        "bom-ref": purl_of(package),
        "name": package.name,
        "version": package.version,
        "purl": purl_of(package),
        "properties": [{"name": f"ternmq:{name}", "value": value} for name, value in facts],
    }


def bill_of(products: Products, version: str) -> dict[str, object]:
    def own(name: str) -> dict[str, object]:
        licences = [{"license": {"id": "MIT"}}]
        return {"type": "application", "bom-ref": name, "name": name, "version": version, "licenses": licences}

    date = datetime.datetime.fromtimestamp(int(os.environ["SOURCE_DATE_EPOCH"]), datetime.UTC)
    packages = sorted({package for uses in products.values() for package in uses})
    scripts = [
        {"type": "library", "bom-ref": it.purl(), "name": it.name, "version": it.version, "purl": it.purl()}
        for it in npm_packages()
    ]
    needs = {name: sorted(map(purl_of, uses)) for name, uses in products.items()}
    needs[BUILDER] += [it["purl"] for it in scripts]
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {"timestamp": f"{date:%Y-%m-%dT%H:%M:%SZ}", "component": own("ternmq-release")},
        "components": [*map(own, products), *(component_of(it, products) for it in packages), *scripts],
        "dependencies": [
            {"ref": "ternmq-release", "dependsOn": list(products)},
            *({"ref": name, "dependsOn": it} for name, it in needs.items()),
        ],
    }


def notices_of(products: Products) -> str:
    """Shared libraries are not part of a release."""
    packages_by_notice: dict[str, list[Package]] = {}
    for package in sorted({it for uses in products.values() for it, use in uses.items() if use != "shared"}):
        packages_by_notice.setdefault(package.notice(), []).append(package)
    sections = [("ternmq", (Path(__file__).resolve().parents[2] / "LICENSE").read_text())]
    for notice, packages in packages_by_notice.items():
        heading = (
            f"{it.name} {it.version} ({it.architecture}), from Debian's source package {it.source}" for it in packages
        )
        sections.append(("\n".join(heading), notice))
    referred_to = re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", "".join(packages_by_notice))
    licences = sorted({(Path("/usr/share/common-licenses") / it).resolve() for it in referred_to})
    sections += [(str(it), it.read_text()) for it in licences if it.exists()]
    return "\n".join(f"{'=' * 79}\n{heading}\n{'=' * 79}\n\n{text}" for heading, text in sections)


if __name__ == "__main__":
    build, version, bill, notices = sys.argv[1:]
    found = find_products(Path(build))
    Path(bill).write_text(json.dumps(bill_of(found | {BUILDER: debian_packages()}, version), indent=2) + "\n")
    Path(notices).write_text(notices_of(found))
