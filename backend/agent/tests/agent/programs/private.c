/* Opens a module that uses MPI without making it global, as Python does, and others first. */
#include <dlfcn.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    if (getenv("OPEN_FIRST"))
        dlopen(getenv("OPEN_FIRST"), RTLD_NOW);
    int (*run)(int, char **) = (int (*)(int, char **))dlsym(dlopen(argv[1], RTLD_NOW), "main");
    return run(argc - 1, argv + 1);
}
