! Fortran's mpi module: a block-cyclic matrix written collectively and read back, and ordered records behind it.
program fortran_client
  use mpi
  implicit none
  integer, parameter :: rows = 120, block = 5, blocks = 8
  integer(kind=MPI_OFFSET_KIND), parameter :: origin = 0
  integer(kind=MPI_OFFSET_KIND) :: matrix_bytes
  double precision :: matrix(rows, block * blocks)
  character(len=8) :: record
  integer :: rank, ranks, opposite, file, request, count, error, status(MPI_STATUS_SIZE)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  opposite = mod(rank + ranks / 2, ranks)
  call MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL, error)
  call MPI_File_open(MPI_COMM_WORLD, 'client.dat', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, error)

  call view_columns_of(rank)
  matrix = columns_of(rank)
  call MPI_File_write_all(file, matrix, size(matrix), MPI_DOUBLE_PRECISION, status, error)
  call MPI_File_sync(file, error)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_File_sync(file, error)

  call view_columns_of(opposite)
  call MPI_File_iread(file, matrix, size(matrix), MPI_DOUBLE_PRECISION, request, error)
  call MPI_Wait(request, status, error)
  call MPI_F_sync_reg(matrix)
  call MPI_Get_count(status, MPI_DOUBLE_PRECISION, count, error)
  if (count /= size(matrix) .or. any(matrix /= columns_of(opposite))) error stop 'the read returned wrong data'

  call MPI_File_get_size(file, matrix_bytes, error)
  if (matrix_bytes /= 8 * size(matrix) * ranks) error stop 'the file has the wrong size'
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_File_set_view(file, matrix_bytes, MPI_CHARACTER, MPI_CHARACTER, 'native', MPI_INFO_NULL, error)
  write (record, '(a, i3)') 'rank ', rank
  call MPI_File_write_ordered(file, record, len(record), MPI_CHARACTER, status, error)
  call MPI_File_close(file, error)
  call MPI_Finalize(error)

contains

  subroutine view_columns_of(owner)
    integer, intent(in) :: owner
    integer :: columns
    call MPI_Type_create_darray(ranks, owner, 2, [rows, block * blocks * ranks], &
                                [MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_CYCLIC], [MPI_DISTRIBUTE_DFLT_DARG, block], &
                                [1, ranks], MPI_ORDER_FORTRAN, MPI_DOUBLE_PRECISION, columns, error)
    call MPI_Type_commit(columns, error)
    call MPI_File_set_view(file, origin, MPI_DOUBLE_PRECISION, columns, 'native', MPI_INFO_NULL, error)
    call MPI_Type_free(columns, error)
  end subroutine

  function columns_of(owner) result(values)
    integer, intent(in) :: owner
    double precision :: values(rows, block * blocks)
    integer :: i
    values = reshape([(owner * size(values) + i, i=1, size(values))], shape(values))
  end function
end program
