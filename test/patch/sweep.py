#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause
"""Runs the relocator over every exported function of a library, and prints TAP.

    sweep.py CPU PRINT_STUBS [LIBRARY...]

Each function must be refused or relocated correctly. objdump checks that, since it shares no code
with the relocator. Without a LIBRARY, it takes libc and the CUDA runtime where they are installed.
"""
import collections
import functools
import glob
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile

ENTRY, SYSCALLS = 0, 1
STUB = 256
STUBS_AT = 0x2000000
HOOKED = ['syscall', 'munmap', 'brk', 'mmap', 'mremap', 'madvise', 'posix_madvise',
          'process_madvise', 'shmat', 'shmdt', 'remap_file_pages', 'mprotect', 'pkey_mprotect']

Instruction = collections.namedtuple('Instruction', 'address code text')


def run(*command, feed=None):
    return subprocess.run(command, input=feed, stdout=subprocess.PIPE, check=True,
                          text=True).stdout


def tool(name):
    return name if cpu == platform.machine() else cpu + '-linux-gnu-' + name


@functools.cache
def plain(text):
    """An instruction's text with absolute addresses only, so that it reads alike in any place."""
    text = re.sub(r'\s*//.*|\s*<.*>', '', text)
    text = re.sub(r'-?0x\w+\(%rip\)(.*?)\s*# (\w+)', r'[\2]\1', text)
    return ' '.join(text.replace('0x', '').split())


class Listing:
    def __init__(self, *arguments):
        output = run(tool('objdump'), '-w', *arguments)
        self.lines = {int(address, 16): (code, text) for address, code, text in
                      re.findall(r'^ *(\w+):\t([^\t\n]*)\t(.*)', output, re.MULTILINE)}

    def at(self, address):
        code, text = self.lines[address]
        code = bytes.fromhex(code)
        return Instruction(address, code[::-1] if cpu == 'aarch64' else code, plain(text))

    def between(self, start, end):
        found = []
        while start < end:
            found.append(self.at(start))
            start += len(found[-1].code)
        return found


class X86_64:
    machine, jump, syscall, padding = 'i386:x86-64', 'jmp', 'syscall', b'\x90'
    # Its last operand is an argument, unless the instruction only reads it.
    writes_argument = r'(?!cmp|test|push).*[ ,]%([re]?(di|si|dx)|dil|sil|d[lh])$'
    leaves = r'(bnd |notrack |repz )?(j|call|ret|loop|syscall|ud2|hlt)'

    @staticmethod
    def expected(moved, point, resume, stub, constant):
        call = ['lea -80(%rsp),%rsp', 'pushf', f'push [{stub.stop - 16:x}]',
                f'call *[{stub.stop - 8:x}]', 'lea 8(%rsp),%rsp', 'popf', 'lea 80(%rsp),%rsp']
        texts = [instruction.text for instruction in moved]
        if point == ENTRY:
            return call + texts + [f'jmp {resume:x}']
        call = [text for text in call if text not in ('pushf', 'popf')]
        return texts + call + [f'jne {resume + 2:x}', f'jmp {resume:x}']


class Aarch64:
    machine, jump, syscall, padding = 'aarch64', 'b', 'svc #0', b'\0'
    writes_argument = r'(?!st|cmp|cmn|tst|ccm)\S+ [wx][012],|ldp \w+, [wx][012],'
    leaves = r'(b|bl|br|blr|ret|b\.\w+|[ct]bn?z|svc|brk)( |$)'

    @staticmethod
    def expected(moved, point, resume, stub, constant):
        pop, back = 'ldp x16, x17, [sp], #32', f'b {resume:x}'
        texts = ['stp x16, x17, [sp, #-32]!', 'str x30, [sp, #16]',
                 f'ldr x17, {stub.stop - 24:x}', f'ldr x16, {stub.stop - 16:x}',
                 'blr x16', 'ldr x30, [sp, #16]']
        if point == SYSCALLS:
            texts += [f'cbz w16, {stub.start + 36:x}', pop, back]
        texts.append(pop)
        (text,) = [instruction.text for instruction in moved]
        name, first, target = re.match(r'(\S+) ?(\w*).*?(\w*)$', text).groups()
        if name == 'b':
            return texts + [text]
        if re.match(r'b\.|[ct]bn?z', name):
            head, target = text.rsplit(' ', 1)
            return texts + [f'{head} {stub.start + 4 * len(texts) + 8:x}', back, 'b ' + target]
        if name in ('adr', 'adrp') or (name in ('ldr', 'ldrsw') and '[' not in text):
            assert constant == int(target, 16), 'the address in the stub is wrong'
            base = 'x' + first[1:] if first[0] in 'wx' else 'x16'
            load = [f'ldr {base}, {stub.stop - 8:x}']
            if name.startswith('ldr'):
                load.append(f'{name} {first}, [{base}]')
            if first[0] not in 'wx':
                load = ['str x16, [sp, #-16]!'] + load + ['ldr x16, [sp], #16']
            return texts + load + [back]
        return texts + [text, back]


def returns_at_once(body, address):
    exits = [each.text for each in body
             if body[0].address <= address <= each.address and re.match(model.leaves, each.text)]
    return exits and re.search('ret|ud2|hlt', exits[0])


def check_site(body, point, site, stubs, jumps):
    start, resume, jump, stub, at = site
    moved = [each for each in body if start <= each.address < resume]
    assert moved[0].address == start, 'the site begins within an instruction'
    assert moved[-1].address + len(moved[-1].code) == resume, 'it ends within an instruction'
    assert 0 < len(jump) <= len(moved[0].code), 'the jump covers more than one instruction'
    # The jump was listed in the place of its stub, so its target has moved by as much.
    assert jumps.at(at).text == f'{model.jump} {2 * at - start:x}', 'the jump goes astray'
    wanted = model.expected(moved, point, resume, range(at, at + len(stub)),
                            int.from_bytes(stub[-8:], 'little'))
    found = []
    for _ in wanted:
        found.append(stubs.at(at))
        at += len(found[-1].code)
    # Older versions of objdump add a suffix to some names.
    texts = [re.sub(r'^(jmp|call|pushf?|popf)q', r'\1', text)
             for text in wanted + [each.text for each in found]]
    assert texts[:len(wanted)] == texts[len(wanted):], f'expected {texts}'
    for each in body:
        target = re.match(model.leaves + r'.*\b([0-9a-f]+)$', each.text)
        last = resume if point == SYSCALLS and cpu == 'x86_64' else resume - 1
        assert not target or not start < int(target.groups()[-1], 16) <= last, 'a branch enters'
        if point == ENTRY and each.address < start:
            assert not re.match(model.leaves, each.text) or (
                target and returns_at_once(body, int(target.groups()[-1], 16))
            ), 'a call can avoid the site'
            assert not re.match(model.writes_argument, each.text), 'an argument is lost'


def check_function(body, point, sites, stubs, jumps):
    for site in sites:
        check_site(body, point, site, stubs, jumps)
    if point == SYSCALLS:
        calls = [each.address for each in body if each.text == model.syscall]
        assert calls == [site[cpu == 'x86_64'] for site in sites], 'a system call is missed'


def list_pieces(pieces):
    with tempfile.NamedTemporaryFile() as image:
        for at, code in pieces:
            image.seek(at - STUBS_AT)
            # objdump skips zeros, and the padding brings it back to an instruction's start.
            image.write((code + model.padding * 16).ljust(STUB - 8, b'\0') + model.padding * 8)
        image.flush()
        return Listing('-D', '-b', 'binary', '-m', model.machine, f'--adjust-vma={STUBS_AT}',
                       image.name)


def report(name, problems, directive=''):
    results.append(not problems)
    print('not ok' if problems else 'ok', '-', name + directive)
    for problem in problems[:10]:
        print('#', problem)


def sweep(library):
    label = f'{cpu} {os.path.basename(library)}'
    listing = Listing('-d', '-z', library)
    symbols = run(tool('nm'), '-DS', '--defined-only', library)
    names, bodies = {}, {}
    for address, size, name in re.findall(r'^(\w+) (\w+) [TWi] (\w+)', symbols, re.MULTILINE):
        if int(address, 16) in listing.lines:
            names[name] = start = int(address, 16)
            bodies[start] = (name, listing.between(start, start + int(size, 16)))
    for point, where in (ENTRY, 'entries'), (SYSCALLS, 'system calls'):
        chosen = {start: entry for start, entry in bodies.items()
                  if point == ENTRY or any(each.text == model.syscall for each in entry[1])}
        if not chosen:
            continue
        room = STUB * (4 if point == SYSCALLS else 1)
        places = dict(zip(chosen, range(STUBS_AT, STUBS_AT + room * len(chosen), room)))
        answers = run(print_stubs, feed=''.join(
            f'{point:x} {start:x} {places[start]:x}' +
            ''.join(f' {byte:x}' for each in body for byte in each.code) + '\n'
            for start, (_, body) in chosen.items())).splitlines()
        assert len(answers) == len(chosen)
        plans, reasons = {}, collections.Counter()
        for start, answer in zip(chosen, answers):
            if answer.startswith('refused '):
                reasons[answer] += 1
                continue
            plans[start] = [
                (start + int(first, 16), start + int(resume, 16), bytes.fromhex(jump),
                 bytes.fromhex(stub), places[start] + STUB * i)
                for i, (first, resume, jump, stub) in
                enumerate(site.split(',') for site in answer.split())]
        sites = [site for plan in plans.values() for site in plan]
        stubs = list_pieces((site[4], site[3]) for site in sites)
        jumps = list_pieces((site[4], site[2]) for site in sites)
        problems = []
        for start, plan in plans.items():
            try:
                check_function(chosen[start][1], point, plan, stubs, jumps)
            except AssertionError as error:
                problems.append(f'{chosen[start][0]}: {error}')
        report(f'{label}: {where} are relocated correctly or refused', problems)
        print(f'# {len(chosen)} functions, {len(plans)} relocated')
        for reason, count in reasons.most_common():
            print('#', count, reason.replace(' ', ': ', 1))
        if point == SYSCALLS and 'munmap' in names:
            report(label + ': every function that memhooks needs is accepted',
                   [name for name in HOOKED if name in names and names[name] not in plans])


def installed():
    triple = cpu + '-linux-gnu'
    yield 'libc', [f'/lib/{triple}/libc.so.6', f'/usr/{triple}/lib/libc.so.6'] + (
        ['/lib64/libc.so.6'] if cpu == platform.machine() else [])
    if cpu == platform.machine():
        yield 'libcudart', sorted(glob.glob('/usr/local/cuda*/lib*/libcudart.so.*') +
                                  glob.glob(f'/usr/lib/{triple}/libcudart.so.*'))


results = []
cpu, print_stubs = sys.argv[1:3]
model = {'x86_64': X86_64, 'aarch64': Aarch64}[cpu]
for title, paths in [(path, [path]) for path in sys.argv[3:]] or installed():
    paths = [path for path in paths if os.path.exists(path)]
    if paths and shutil.which(tool('objdump')):
        sweep(paths[0])
    else:
        missing = tool('objdump') if paths else title
        report(f'{cpu} {title}', [], f' # SKIP {missing} is not installed')
print(f'1..{len(results)}')
