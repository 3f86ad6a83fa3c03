# SPDX-License-Identifier: BSD-2-Clause
# The pure part of the patcher for each CPU, which runs on any machine.
relocators = {}
foreach name : ['x86_64', 'aarch64']
  arch = 'arch' / name
  relocators += {name: files('flow.c', arch / 'decode.c', arch / 'emit.c', arch / 'plan.c')}
endforeach

if with_hooks
  monitor_sources += relocators[cpu] + files('arch' / cpu / 'gate.S', 'arch' / cpu / 'store.c',
    'check.c', 'extent.c', 'origin.c', 'patch.c', 'stubs.c', 'ucm.c')
  if cpu == 'aarch64'
    monitor_sources += files('arch/aarch64/bti.c')
  endif
endif
