/* A stand-in for MPI, as numerical libraries bring for their serial builds. */
#include <stdio.h>

int MPI_Init(int *argc, char ***argv) { return puts("serial") < 0; }
int MPI_Finalize(void) { return 0; }
