! A checkpoint loop that overwrites one file in the log at every step, and drains it only at every third.
!
!   mpifort checkpoint.f90 -o checkpoint
!   mpiexec --mca io pmembb -n 4 ./checkpoint
program checkpoint
  use mpi_f08
  implicit none
  integer, parameter :: steps = 7, drain_interval = 3, rows = 128, columns = 256
  double precision :: field(rows, columns) = 0  ! this rank's rows of the global field
  type(MPI_Datatype) :: my_rows
  type(MPI_File) :: file
  type(MPI_Info) :: hints, drain_now
  integer :: rank, ranks, step

  call MPI_Init()
  call MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL)  ! by default, file errors are only returned
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call MPI_Type_create_subarray(2, [rows * ranks, columns], [rows, columns], [rows * rank, 0], MPI_ORDER_FORTRAN, &
                                MPI_DOUBLE_PRECISION, my_rows)
  call MPI_Type_commit(my_rows)

  call MPI_Info_create(hints)
  call MPI_Info_set(hints, 'pmembb_drain', 'manual')
  call MPI_Info_create(drain_now)
  call MPI_Info_set(drain_now, 'pmembb_flush', 'wait')
  call MPI_File_open(MPI_COMM_WORLD, 'checkpoint.dat', MPI_MODE_CREATE + MPI_MODE_WRONLY, hints, file)
  call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_DOUBLE_PRECISION, my_rows, 'native', MPI_INFO_NULL)

  do step = 1, steps
    call compute()
    call MPI_File_write_at_all(file, 0_MPI_OFFSET_KIND, field, size(field), MPI_DOUBLE_PRECISION, MPI_STATUS_IGNORE)
    call MPI_File_sync(file)  ! the data is now persistent in the log
    if (mod(step, drain_interval) == 0) call MPI_File_set_info(file, drain_now)
  end do

  call MPI_File_close(file)
  call MPI_Info_free(drain_now)
  call MPI_Info_free(hints)
  call MPI_Type_free(my_rows)
  call MPI_Finalize()  ! drains the last step

contains

  subroutine compute()
    integer :: row, column
    do concurrent(column=1:columns, row=1:rows)
      field(row, column) = field(row, column) + rank * rows + row + 0.5d0 * column
    end do
  end subroutine
end program
