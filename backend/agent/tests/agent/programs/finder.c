/* Looks for a function in each of dlsym's scopes or, given a library, opens that and starts MPI. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    if (argc > 2) {
        void *mpi = dlopen(argv[2], RTLD_NOW);
        ((int (*)(void *, void *))dlsym(mpi, argv[1]))(NULL, NULL);
        return ((int (*)(void))dlsym(mpi, "MPI_Finalize"))();
    }
    int first = !!dlsym(RTLD_DEFAULT, argv[1]), own = !!dlsym(dlopen(NULL, RTLD_NOW), argv[1]);
    int next = !!dlsym(RTLD_NEXT, argv[1]);
    return printf("%d %d %d%s\n", first, own, next, dlerror() ? ", with a reason" : "") < 0;
}
