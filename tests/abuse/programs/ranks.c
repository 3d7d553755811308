#include "abuse.h"

/* Open MPI's own, since its headers are a large package. */
extern char ompi_mpi_comm_world, ompi_mpi_int, ompi_mpi_op_sum;
int MPI_Init(int *, char ***), MPI_Finalize(void), MPI_Comm_rank(void *, int *);
int MPI_Allreduce(const void *, void *, int, void *, void *, void *);

SCENE(reduce) {
    int rank, sum;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(&ompi_mpi_comm_world, &rank);
    start(), plant();
    MPI_Allreduce(&rank, &sum, 1, &ompi_mpi_int, &ompi_mpi_op_sum, &ompi_mpi_comm_world);
    if (!rank) printf("sum %d\n", sum);
    MPI_Finalize();
    exit(0);
}
