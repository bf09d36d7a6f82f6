"""Rules about the project's own shape."""

import re
import subprocess
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/release"

pytestmark = pytest.mark.release

# A folder includes only from itself and the folders listed before it.
LAYERS = [
    "base",
    "mqtt",
    "config",
    "platform",
    "tls",
    "storage",
    "broker",
    "net",
    "daemon",
    "unikernel",
]
# The same holds inside a layer, where the files outside any subfolder come last.
FOLDERS = {
    "config": "model validate dynsec schema mosquitto toml blob",
    "tls": "crypto auth channel",
    "storage": "volume disk journal database worker import",
    "broker": "model state limits store ipc auth transport routing delivery protocol monitor bridge admin",
    "net": "wire link tcp host time",
    "daemon": "os io log storage",
    "unikernel": "sys runtime bus drivers virtio storage network loop diagnosis",
}
# These build for WebAssembly, so they reach libraries through src/platform's interfaces.
WITHOUT_LIBRARIES = {"base", "mqtt", "config", "platform", "broker"}


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def layer_of(folder):
    """The longest name in LAYERS that the folder is, or lies in."""
    return max((it for it in LAYERS if Path(folder).is_relative_to(it)), key=len, default=folder)


def include_faults(folder, source):
    folder, faults = layer_of(folder), []
    for included in re.findall(r'^#include ["<](.+)[">]', source, re.MULTILINE):
        other = layer_of(str(Path(included).parent))
        points_down = other in LAYERS and LAYERS.index(other) > LAYERS.index(folder)
        is_library = folder in WITHOUT_LIBRARIES and other in {"openssl", "tls", "storage"}
        if points_down or is_library or ".." in included:
            faults.append(included)
    return faults


def test_includes_point_one_way():
    sample = '#include "base/a.hpp"\n#include "daemon/b.hpp"\n#include <openssl/ssl.h>\n#include "../c.hpp"\n'
    assert include_faults("broker", sample) == ["daemon/b.hpp", "openssl/ssl.h", "../c.hpp"]
    for path in (ROOT / "src").rglob("*.?pp"):
        assert include_faults(str(path.parent.relative_to(ROOT / "src")), path.read_text()) == [], path


def rank_in(layer, file):
    """Raises for a folder that FOLDERS lacks."""
    order, parts = FOLDERS[layer].split(), Path(file).relative_to(layer).parts
    return order.index(parts[0]) if len(parts) > 1 else len(order)


def upward_includes(layer, file, source):
    included = re.findall(rf'^#include "({layer}/.+)"', source, re.MULTILINE)
    return [it for it in included if rank_in(layer, it) > rank_in(layer, file)]


@pytest.mark.parametrize("layer", FOLDERS)
def test_includes_point_one_way_inside_a_layer(layer):
    lowest, second = FOLDERS[layer].split()[:2]
    sample = f'#include "{layer}/{lowest}/a.hpp"\n#include "{layer}/{second}/b.hpp"\n#include "{layer}/c.hpp"\n'
    assert upward_includes(layer, f"{layer}/{lowest}/d.cpp", sample) == [f"{layer}/{second}/b.hpp", f"{layer}/c.hpp"]
    for path in (ROOT / "src" / layer).rglob("*.?pp"):
        assert upward_includes(layer, path.relative_to(ROOT / "src"), path.read_text()) == [], path


def test_only_the_shard_sees_all_its_parts():
    users = {path.stem for path in (ROOT / "src").rglob("*.?pp") if "ShardParts" in path.read_text()}
    assert users == {"shard", "shard_parts"}


def test_no_folder_is_crowded():
    folders = [it for top in ("src", "tools") for it in (ROOT / top).rglob("*") if it.is_dir()]
    assert [it for it in folders if len(list(it.glob("*.?pp"))) > 35] == []


def test_the_core_has_no_conditional_compilation():
    for folder in ("mqtt", "tls", "broker", "net"):
        for path in (ROOT / "src" / folder).rglob("*.?pp"):
            assert not re.search(r"^\s*#\s*if", path.read_text(), re.MULTILINE), path


# All that the core may ask of a runtime: memory, strings, containers, fmt, OpenSSL, and a way to report a bug.
RUNTIME = re.compile(
    r"operator (new|delete)|mem(chr|cmp|cpy|move|set)$|strlen$|abort$|fprintf$|stderr$"
    r"|__(mem(cpy|move|set)|fprintf)_chk$|_GLOBAL_OFFSET_TABLE_$|__dso_handle$"
    r"|__cxa_(atexit|pure_virtual)$|__stack_chk_fail$|__libc_single_threaded$|fmt::|std::__throw_|std::_Rb_tree_"
    r"|std::__cxx11::basic_string<|std::__detail::_Prime_rehash_policy|std::_Sp_make_shared_tag"
    r"|std::__detail::_List_node_base|(d2i|i2d)_SSL_SESSION$|argon2_ctx$"
    r"|(ASN1|BIO|BN|CRYPTO|ECDSA|ERR|EVP|GENERAL_NAMES?|OPENSSL|OSSL|PEM|PKCS5|RAND|SSL|TLS|UI|X509)_"
    r"|SHA(1|256)$|i2d_(ECDSA_SIG|PUBKEY|X509)$|ISSUING_DIST_POINT_free$|OBJ_(obj2nid|nid2obj)$"
    # For the JSON library. It makes exception objects, and throws none.
    r"|strto(d|ll|ull)$|localeconv$|snprintf$|__snprintf_chk$|__errno_location$|std::(runtime_error|exception)::"
)


def symbols_of_the_core():
    archives = [BUILD / f"src/libternmq_{name}.a" for name in ("base", "mqtt", "config", "tls", "broker")]
    return output_of("readelf", "-sWC", *archives, *BUILD.glob("src/net/libternmq_*.a"))


def test_the_core_sets_up_no_static_on_first_use():
    """It is built without the locks that would keep two shards from doing so at once."""
    assert re.findall(r"guard variable for .+", symbols_of_the_core()) == []


def test_the_core_needs_no_system_call_thread_exception_or_iostream():
    symbols = re.findall(r"\d+: \w+ +\w+ \w+ +(?:GLOBAL|WEAK|UNIQUE) +\w+ +(\w+) (.+)", symbols_of_the_core())
    needed = {name for section, name in symbols if section == "UND"} - {
        name for section, name in symbols if section != "UND"
    }
    assert "memcpy" in needed
    assert sorted(name for name in needed if not RUNTIME.match(name)) == []


@pytest.mark.parametrize("version", ["v3.1.1", "v5"])
def test_every_server_statement_has_a_test(version):
    standard = tomllib.loads((ROOT / "tests/protocol/statements.toml").read_text())[version]
    statements = {f"{section}-{n}" for section, count in standard["sections"].items() for n in range(1, count + 1)}
    exempt = {statement for group in standard["exempt"].values() for statement in group}
    sources = "".join(path.read_text() for path in (ROOT / "tests").rglob("*_test.cpp"))
    claims = "".join(re.findall(rf'covers\(\s*"{re.escape(version)} ([^;]*)\);', sources))
    assert set(re.findall(r"\[MQTT-(.+?)\]", claims)) == statements - exempt


def test_the_docs_hold_the_schemas_reference():
    assert (ROOT / "docs/settings.md").read_text().endswith(output_of(BUILD / "bin/ternmq-ctl", "config", "reference"))


def test_installed_programs_run(tmp_path):
    output_of("cmake", "--install", BUILD, "--prefix", tmp_path)
    for program in ("ternmq", "ternmq-ctl", "ternmq-load"):
        assert output_of(tmp_path / "bin" / program, "--version").startswith(program)
    assert (tmp_path / "share/doc/ternmq/LICENSE").exists()
