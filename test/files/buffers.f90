! SPDX-License-Identifier: BSD-2-Clause
! Two ranks send from Fortran's static storage.
program buffers
  use, intrinsic :: iso_c_binding
  use mpi
  implicit none
  interface
    subroutine exchange(kind, buffer, len) bind(c)
      import
      character(kind=c_char) :: kind(*)
      integer(c_int8_t) :: buffer(*)
      integer(c_int), value :: len
    end subroutine
  end interface
  integer, parameter :: n = 524288
  integer(c_int8_t) :: in_common(n)
  integer(c_int8_t) :: with_data(n) = 1
  common /shared/ in_common
  integer :: status

  call MPI_Init(status)
  call exchange('COMMON block' // c_null_char, in_common, n)
  call exchange('initialised array' // c_null_char, with_data, n)
  call MPI_Finalize(status)
end program
