/* Starts the program that is named from a thread with the smallest stack there is. */
#include <limits.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>

extern char **environ;

static void *start(void *words)
{
    int child, status = posix_spawn(&child, *(char **)words, NULL, NULL, words, environ);
    return status || waitpid(child, &status, 0) < 0 || status ? words : NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_attr_t small;
    void *failed;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
    return pthread_create(&thread, &small, start, argv + 1) || pthread_join(thread, &failed) || failed;
}
