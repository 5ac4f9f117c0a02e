/* Hides the home directory, as a container does, and starts echo by the call that is named. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    char *words[] = {"echo", "inside", NULL}, *copy[] = {NULL, NULL};
    if (asprintf(copy, "LD_PRELOAD=%s", getenv("LD_PRELOAD")) < 0 ||
        unshare(CLONE_NEWUSER | CLONE_NEWNS) || mount("/usr", getenv("HOME"), NULL, MS_BIND, NULL))
        return 9;
    if (!strcmp(argv[1], "system"))
        return system("/bin/echo inside");
    if (!strcmp(argv[1], "fexecve"))
        return fexecve(open("/bin/echo", O_RDONLY), words, copy);
    return execl("/bin/echo", "echo", "inside", NULL);
}
