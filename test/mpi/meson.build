# SPDX-License-Identifier: BSD-2-Clause
mpi = dependency('ompi-c', required: false, include_type: 'system')
if mpi.found()
  churn = executable('churn', 'churn.c', dependencies: [mpi, dl])
  executable('around', 'around.c', dependencies: [mpi, real_verbs])
endif
