# SPDX-License-Identifier: BSD-2-Clause
# sums.c, for Julia. It calls the MPICH library that its argument names, as MPI.jl does.
const library = ARGS[1]
const WORLD, LONG, SUM = Cint(0x44000000), Cint(0x4c000807), Cint(0x58000003)

function summed(array)
    sums = zero(array)
    @ccall library.MPI_Allreduce(array::Ptr{Clong}, sums::Ptr{Clong}, length(array)::Cint,
        LONG::Cint, SUM::Cint, WORLD::Cint)::Cint
    return sums
end

wrong_anywhere(array, value) = summed(Clong[any(!=(value), array)])[1] > 0

@ccall library.MPI_Init(C_NULL::Ptr{Cvoid}, C_NULL::Ptr{Cvoid})::Cint
const rank = Ref{Cint}()
@ccall library.MPI_Comm_rank(WORLD::Cint, rank::Ptr{Cint})::Cint
const ranks = summed(Clong[1])[1]
wrong = 0
for step in 1:10
    count = (1 << 16) + step * 40503 % (2 << 16)
    news = fill(Clong(rank[] == 0 ? step : 0), count)
    @ccall library.MPI_Bcast(news::Ptr{Clong}, count::Cint, LONG::Cint, 0::Cint, WORLD::Cint)::Cint
    global wrong += wrong_anywhere(news, step)
    global wrong += wrong_anywhere(summed(fill(Clong(step), count)), step * ranks)
    GC.gc(false)
end
rank[] == 0 && println("$wrong of 20 results are wrong")
@ccall library.MPI_Finalize()::Cint
