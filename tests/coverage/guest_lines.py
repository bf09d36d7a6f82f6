"""Prints an lcov tracefile of the lines that guests have run. Usage: guest_lines.py PROGRAM TRACES BASELINE"""

import collections
import re
import struct
import subprocess
import sys
from pathlib import Path


def blocks_in(traces):
    contents = (it.read_bytes() for it in traces.iterdir())
    return {it for data in contents for (it,) in struct.iter_unpack("<I", data[: len(data) // 4 * 4])}


def instructions_of(program, blocks):
    """A block reaches from its call of the tracer to the first jump, or to the next block."""
    listing = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", program], text=True)
    has_run = False
    for address, text in re.findall(r"(?m)^ *([0-9a-f]+):\t(.*)$", listing):
        if "<__sanitizer_cov_trace_pc>" in text:
            has_run = int(address, 16) + 5 in blocks
        if has_run:
            yield address
        has_run = has_run and not text.startswith(("j", "ret", "ud2"))


def main(program, traces, baseline):
    addresses = "\n".join(instructions_of(program, blocks_in(Path(traces))))
    places = subprocess.check_output(["addr2line", "-i", "-e", program], input=addresses, text=True)
    have_run = collections.defaultdict(set)
    for path, line in re.findall(r"(?m)^(/.*?):(\d+)", places):
        have_run[path].add(line)
    # Only gcov says which lines count.
    for path, record in re.findall(r"(?ms)^SF:(.*?)$(.*?)^end_of_record", Path(baseline).read_text()):
        print(f"SF:{path}")
        for line in re.findall(r"(?m)^DA:(\d+),", record):
            print(f"DA:{line},{int(line in have_run[path])}")
        print("end_of_record")


if __name__ == "__main__":
    main(*sys.argv[1:])
