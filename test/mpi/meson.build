# SPDX-License-Identifier: BSD-2-Clause
mpi = dependency('ompi-c', required: false, include_type: 'system')
if mpi.found()
  churn = executable('churn', 'churn.c', dependencies: [mpi, dl])
  executable('sums', 'sums.c', dependencies: mpi)
  executable('around', 'around.c', dependencies: [mpi, real_verbs])
endif
shared_module('tally', 'tally.c', dependencies: [verbs_headers, dl])
