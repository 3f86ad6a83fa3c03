#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause
"""Compares the code scan with objdump -d, and prints TAP.

    compare.py CPU PRINT_SITES [FILE | FOLDER]...

A FOLDER stands for the libraries under it: / takes about half an hour. Without either, it takes a
few libraries that every job loads, of which only libc and the loader may be named.

The scan must report every call whose number objdump shows, with that number. It names an object
wrongly if objdump shows no releasing call there, and none that lacks an evident number.
"""

import collections
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

UNKNOWN = -1
IO_URING_AND_PROCESS_MADVISE = {425, 426, 427, 440}
COMMON = ["libc.so.6", "libgomp.so.1", "libstdc++.so.6", "libcrypto.so.3"]


class Cpu(NamedTuple):
    loader: str
    releasing: set[int]
    call_bytes: bytes
    call: str
    sets_number: str
    hides_number: str  # from an instruction before this one


CPUS = {
    "x86_64": Cpu(
        "ld-linux-x86-64.so.2",
        {9, 11, 12, 25, 28, 30, 67, 216} | IO_URING_AND_PROCESS_MADVISE,
        rb"\x0f[\x05\x34]|\xcd\x80",
        r"(syscall|sysenter|int +\$0x80) *$",
        r"mov +\$(0x\w+),%[er]ax$",
        r"%([er]?ax|a[lh])$|^(j|call|ret|sys|int|\(bad|cltq|xchg|cmpxchg|lock|rdtsc|i?div|mul)",
    ),
    "aarch64": Cpu(
        "ld-linux-aarch64.so.1",
        {196, 197, 214, 215, 216, 222, 233, 234} | IO_URING_AND_PROCESS_MADVISE,
        rb"(?s)[\x01\x21\x41\x61\x81\xa1\xc1\xe1].[\x00-\x1f]\xd4",
        r"svc\s+#\w+$",
        r"mov\s+[wx]8, #(0x\w+)",
        r"\b[wx]8,|^(b|bl|br|blr|ret|udf|\.inst)\b",
    ),
}


def objdump(name: str) -> str:
    return "objdump" if name == platform.machine() else f"{name}-linux-gnu-objdump"


def listing(name: str, path: Path) -> str:
    """The lines of objdump -d that lead up to a system call."""
    command = [objdump(name), "-d", "-w", "--no-show-raw-insn", str(path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as dump:
        grep = ["grep", "-B12", "-E", r":\s+" + CPUS[name].call]
        found = subprocess.run(grep, stdin=dump.stdout, stdout=subprocess.PIPE, check=False)
    if dump.returncode or found.returncode > 1:
        sys.exit(f"compare.py: cannot disassemble {path}")
    return found.stdout.decode(errors="replace")


def objdump_sites(name: str, path: Path) -> dict[int, int]:
    """Each call's address, and the number that straight-line code gives it."""
    cpu, sites, number = CPUS[name], {}, UNKNOWN
    for line in listing(name, path).splitlines():
        instruction = re.match(r" *(\w+):\t(.*)", line)
        if not instruction:
            number = UNKNOWN
            continue
        text = instruction[2].strip()
        if re.match(cpu.call, text):
            sites[int(instruction[1], 16)] = number
        if setting := re.match(cpu.sets_number, text):
            number = int(setting[1], 16) & 0xFFFFFFFF
        elif re.search(cpu.hides_number, text):
            number = UNKNOWN
    return sites


def scan_sites(print_sites: str, path: Path) -> dict[int, set[int]] | None:
    """Each call's address and numbers; None if the file is no object for this CPU."""
    lines = subprocess.check_output([print_sites, path], text=True).splitlines()
    sites = collections.defaultdict(set)
    for _, address, number, *_ in map(str.split, lines[1:-1]):
        sites[int(address, 16)].add(int(number))
    return dict(sites) if lines[-1].split()[1] == "0" else None


def is_object(name: str, content: bytes) -> bool:
    machine = {"x86_64": b"\x3e\0", "aarch64": b"\xb7\0"}[name]
    return content[:5] == b"\x7fELF\2" and content[16] in (2, 3) and content[18:20] == machine


def files(arguments: list[str]) -> Iterator[Path]:
    for argument in map(Path, arguments):
        if not argument.is_dir():
            yield argument
        for folder, folders, names in os.walk(argument):
            folders[:] = [each for each in folders if not os.path.ismount(Path(folder, each))]
            paths = (Path(folder, each) for each in names if re.search(r"\.so(\.|$)", each))
            yield from (each for each in paths if each.is_file() and not each.is_symlink())


def report(title: str, problems: list[str]) -> None:
    print("not ok" if problems else "ok", "-", title)
    for problem in problems:
        print("#", problem)


class Comparison:
    def __init__(self, name: str, print_sites: str) -> None:
        self.name, self.print_sites = name, print_sites
        self.digests: set[bytes] = set()
        self.calls = self.disassembled = 0
        self.missed: list[str] = []
        self.named: list[Path] = []
        self.notes: dict[str, list[str]] = collections.defaultdict(list)

    def add(self, path: Path) -> None:
        cpu, content = CPUS[self.name], path.read_bytes()
        digest = hashlib.sha256(content).digest()
        if not is_object(self.name, content) or digest in self.digests:
            return
        self.digests.add(digest)
        ours = scan_sites(self.print_sites, path)
        if ours is None:
            self.notes["refused as malformed"].append(str(path))
        elif ours or re.search(cpu.call_bytes, content):
            self.disassembled += 1
            self.compare(path, ours, objdump_sites(self.name, path))

    def compare(self, path: Path, ours: dict[int, set[int]], theirs: dict[int, int]) -> None:
        releasing = CPUS[self.name].releasing
        self.calls += len(theirs)
        for address, number in theirs.items():
            if number != UNKNOWN and not ours.get(address, set()) & {number, UNKNOWN}:
                self.missed.append(f"{path}: call {number} at {address:x}")
        if skipped := sorted(theirs.keys() - ours.keys()):
            self.notes["where the scan takes for data what objdump decodes as a call"].append(
                f"{path}: {len(skipped)}, from {skipped[0]:x}"
            )
        causes = [address for address in ours if ours[address] & (releasing | {UNKNOWN})]
        if not causes:
            return
        self.named.append(path)
        if releasing & set(theirs.values()):
            verdict = "named for a releasing call"
        elif any(theirs.get(address) == UNKNOWN for address in causes):
            verdict = "named for a call without an evident number"
        else:
            verdict = "named wrongly"
        self.notes[verdict].append(f"{path}: at {causes[0]:x}")

    def print(self) -> None:
        report(f"{self.name}: the scan misses no call that objdump shows", self.missed)
        print(f"# {len(self.digests)} objects, {self.disassembled} with a match of bytes,", end="")
        print(f" {self.calls} calls")
        for title, lines in sorted(self.notes.items()):
            print(f"# {len(lines)} {title}:", *lines, sep="\n#   ")


def common_libraries(name: str) -> list[str]:
    folders = [f"/usr/lib/{name}-linux-gnu", f"/usr/{name}-linux-gnu/lib"]
    folders += ["/usr/lib64"] if name == platform.machine() else []
    paths = (f"{folder}/{each}" for each in [CPUS[name].loader, *COMMON] for folder in folders)
    return [path for path in paths if os.path.exists(path)]


def main(name: str, print_sites: str, *arguments: str) -> None:
    chosen = list(arguments) or common_libraries(name)
    if not chosen or not shutil.which(objdump(name)):
        print(f"ok - {name} # SKIP needs {objdump(name)} and a libc for this CPU\n1..1")
        return
    comparison = Comparison(name, print_sites)
    for path in files(chosen):
        comparison.add(path)
    comparison.print()
    if not arguments:
        wrong = {path.name for path in comparison.named} ^ {"libc.so.6", CPUS[name].loader}
        report(f"{name}: libc and the loader are named, and no other", sorted(wrong))
    print(f"1..{1 if arguments else 2}")


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in CPUS:
        sys.exit(__doc__)
    main(*sys.argv[1:])
