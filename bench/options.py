"""The command line of the comparison."""

import argparse
import math
import urllib.parse
from collections.abc import Callable
from pathlib import Path

from brokers import KINDS
from runner import PATIENCE_S

ROOT = Path(__file__).resolve().parents[1]
DEFAULT_OUT = ROOT / "build/bench"
# Options that are passed on to ternmq-load, with their metavars.
CREDENTIALS = {
    "cafile": "FILE",
    "cert": "FILE",
    "key": "FILE",
    "ca-key": "FILE",
    "user": "NAME",
    "password": "TEXT",
    "topic": "PREFIX",
}


def between(kind: type[int] | type[float], low: float, high: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not low <= value <= high:
            what = "a whole number" if kind is int else "a number"
            raise argparse.ArgumentTypeError(f'"{text}" is not {what} from {low:,} to {high:,}')
        return value

    return parse


def peer(text: str) -> tuple[str, str]:
    kind, _, path = text.partition("=")
    if kind not in KINDS or not path:
        raise argparse.ArgumentTypeError(f'"{text}" is not KIND=PATH, where KIND is one of {", ".join(KINDS)}')
    return kind, str(Path(path).expanduser()) if path.startswith("~") else path


def host_and_port(text: str) -> tuple[str, int]:
    try:
        parts = urllib.parse.urlsplit(f"//{text}")
        if parts.hostname and parts.port and parts.netloc == text and "@" not in text:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f'"{text}" is not HOST:PORT')


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Compares ternmq with other MQTT brokers on this machine. docs/benchmark.md has the method.",
        epilog="As the first argument, --micro runs the microbenchmarks, --fleet N measures N idle connections in "
        "memory, and --unikernel measures boot and idle cost.",
        allow_abbrev=False,
    )
    add = parser.add_argument_group("what runs").add_argument
    add("--list", action="store_true", help="names the rows, and stops")
    add("--only", action="append", metavar="TEXT", help="the row of this name, or all that mention it; repeatable")
    add("--full", action="store_true", help="more rows, and more and longer runs")
    add("--runs", type=between(int, 1, 99), metavar="N", help="runs of each broker in each row")
    add("--seconds", type=between(float, 0.01, 600), metavar="S", help="the timed phase of one run")
    add(
        "--connections",
        type=between(int, 1, 1_000_000),
        default=10_000,
        metavar="N",
        help="connections in the idle row",
    )
    add("--mqtt", choices=["3.1.1", "5"], default="3.1.1", help="the clients' protocol version")
    add("--patience", type=between(float, 1, 3600), default=PATIENCE_S, metavar="S", help="a run's set-up timeout")

    add = parser.add_argument_group("who runs").add_argument
    add("--peer", type=peer, action="append", default=[], metavar="KIND=PATH", help=f"one of {', '.join(KINDS)}")
    add("--baseline", type=Path, metavar="DIR", help="adds another build's daemon, and with --kvm its unikernel")
    add("--other", nargs=3, action="append", default=[], metavar=("NAME", "COMMAND", "TEMPLATE"), help="any broker")
    add("--without", action="append", default=[], choices=["mosquitto", "flashmq"], help="leaves an installed peer out")
    add("--kvm", action="store_true", help="adds the unikernel, over a tap; needs root and /dev/kvm")
    add("--bin", type=Path, default=ROOT / "build/release/bin", metavar="DIR", help="where ternmq and its tools are")
    add("--load", metavar="PATH", help="another ternmq-load than the one there")

    add = parser.add_argument_group("over a lossy link").add_argument
    add("--lossy", action="store_true", help="puts the load behind such a link; needs root")
    add("--round-trip", type=between(float, 0, 2000), metavar="MS", help="15 by default")
    add("--loss", type=between(float, 0, 50), metavar="PERCENT", help="of frames each way, 0.1 by default")

    add = parser.add_argument_group("against running brokers, with ternmq-load's credentials").add_argument
    add("--remote", type=host_and_port, action="append", metavar="HOST:PORT", help="the first is judged against others")
    for name, value in CREDENTIALS.items():
        add(f"--{name}", dest=name, metavar=value)

    add = parser.add_argument_group("the report").add_argument
    add("--out", type=Path, metavar="DIR", help="build/bench by default; with --only, nothing is written without it")
    add("--from", type=Path, dest="saved", metavar="FILE", help="makes the report from a results.json, with no run")
    return parser


def parse() -> argparse.Namespace:
    parser = make_parser()
    options = parser.parse_args()
    options.credentials = [f"--{name}={value}" for name in CREDENTIALS if (value := getattr(options, name)) is not None]
    if options.remote and (options.peer or options.baseline or options.other or options.kvm or options.lossy):
        parser.error("--remote compares only brokers that already run, so it starts and places none")
    if options.credentials and not options.remote:
        parser.error(f"{options.credentials[0].partition('=')[0]} is for --remote")
    if not options.lossy and (options.round_trip is not None or options.loss is not None):
        parser.error("--round-trip and --loss are for --lossy")
    if options.out is None and not options.only:
        options.out = options.saved.parent if options.saved else DEFAULT_OUT
    options.bin = options.bin.absolute()
    return options
