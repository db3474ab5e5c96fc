#include "mpiio/errors.hpp"

namespace pmembb {

int error_class(const Error& error) {
  switch (error.cause()) {
    case Cause::kIo:
    case Cause::kUnreachable:
    case Cause::kDamaged:
      return MPI_ERR_IO;
    case Cause::kNoSpace:
      return MPI_ERR_NO_SPACE;
    case Cause::kQuota:
      return MPI_ERR_QUOTA;
    case Cause::kNoMemory:
      return MPI_ERR_NO_MEM;
    case Cause::kNoSuchFile:
      return MPI_ERR_NO_SUCH_FILE;
    case Cause::kFileExists:
      return MPI_ERR_FILE_EXISTS;
    case Cause::kBadFile:
      return MPI_ERR_BAD_FILE;
    case Cause::kAccess:
      return MPI_ERR_ACCESS;
    case Cause::kReadOnly:
      return MPI_ERR_READ_ONLY;
    case Cause::kFileInUse:
    case Cause::kIncomplete:
      return MPI_ERR_FILE_IN_USE;
    case Cause::kBadArgument:
      return MPI_ERR_ARG;
    case Cause::kBadAccessMode:
      return MPI_ERR_AMODE;
    case Cause::kBadType:
      return MPI_ERR_TYPE;
    case Cause::kBadSetting:
      return MPI_ERR_INFO_VALUE;
    case Cause::kConversion:
      return MPI_ERR_CONVERSION;
    case Cause::kNotSame:
      return MPI_ERR_NOT_SAME;
    case Cause::kUnsupportedOperation:
      return MPI_ERR_UNSUPPORTED_OPERATION;
    case Cause::kUnsupportedRepresentation:
      return MPI_ERR_UNSUPPORTED_DATAREP;
  }
  return MPI_ERR_INTERN;
}

void abort_job(const Error& error) {
  PMPI_Abort(MPI_COMM_WORLD, error_class(error));
  std::abort();
}

}  // namespace pmembb
