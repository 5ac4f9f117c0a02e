/* A simulated MPI library. Variables choose what one rank, FAULTY_RANK, does in MPI_Init. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int has_begun;

static const char *fault(const char *name)
{
    const char *faulty = getenv("FAULTY_RANK"), *rank = getenv("OMPI_COMM_WORLD_RANK");
    return !faulty || (rank && !strcmp(faulty, rank)) ? getenv(name) : NULL;
}

int PMPI_Get_library_version(char *text, int *length)
{
    *length = sprintf(text, "MPICH Version:\t9.1rc2\nMPICH Release date: never");
    return 0;
}

int PMIx_Abort(int status, const char *text, void *ranks, size_t count) { return 0; }

int PMPI_Init(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    has_begun = 1;
    while (fault("STALL_UNTIL") && access(fault("STALL_UNTIL"), F_OK))
        usleep(10000);
    if (fault("ABORT_IN_INIT"))
        _exit(PMIx_Abort(1, "", NULL, 0) + 1);
    if (fault("DIE_IN_INIT"))
        _exit(atoi(fault("DIE_IN_INIT")));
    return fault("REFUSE_INIT") ? 15 : 0;
}

int PMPI_Comm_size(int world, int *size)
{
    const char *asked = getenv("OMPI_COMM_WORLD_SIZE");
    if (world != 0x44000000 || !has_begun)
        abort();
    *size = asked && !fault("ALONE") ? atoi(asked) : 1;
    return 0;
}

int PMPI_Initialized(int *flag) { return *flag = has_begun, 0; }
int PMPI_Finalize(void) { return 0; }
int MPI_Init(int *argc, char ***argv) { return PMPI_Init(argc, argv); }
int MPI_Finalize(void) { return PMPI_Finalize(); }
