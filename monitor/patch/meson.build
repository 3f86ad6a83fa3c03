# SPDX-License-Identifier: BSD-2-Clause
# The pure part of the patcher for each CPU, which runs on any machine.
relocators = {}
scanners = {}
foreach name : ['x86_64', 'aarch64']
  arch = 'arch' / name
  relocators += {name: files('flow.c', arch / 'decode.c', arch / 'emit.c', arch / 'plan.c')}
  # Each needs its CPU's decoder too.
  scanners += {name: files('callers.c', 'elf.c', 'graph.c', 'scan.c', arch / 'scan.c')}
endforeach

monitor_sources += files('check.c')
if with_hooks
  monitor_sources += relocators[cpu] + scanners[cpu]
  monitor_sources += files('arch' / cpu / 'gate.S', 'arch' / cpu / 'store.c',
    'extent.c', 'origin.c', 'patch.c', 'stubs.c')
  if cpu == 'aarch64'
    monitor_sources += files('arch/aarch64/bti.c')
  endif
endif
