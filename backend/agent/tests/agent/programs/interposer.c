/* A tool that wraps MPI_Init and finds the next one with dlsym, which it may wrap too. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#ifdef HOOKS_DLSYM
/* The tail call keeps the caller's scope. */
__attribute__((optimize("O2"))) void *dlsym(void *handle, const char *name)
{
    void *real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5") ?: dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
    return ((void *(*)(void *, const char *))real)(handle, name);
}
#endif

int MPI_Init(int *argc, char ***argv)
{
    puts(NAME);
    return ((int (*)(int *, char ***))dlsym(RTLD_NEXT, "MPI_Init"))(argc, argv);
}
