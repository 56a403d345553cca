/* A C program that takes each of its arguments as a step. */

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *plugin;

static void work(const char *region) {
    ((void (*)(const char *))dlsym(plugin, "work"))(region);
}

static void say(const char *line) {
    puts(line);
    fflush(stdout);
}

static void *work_late(void *region) {
    usleep(700 * 1000);
    work(region);
    return NULL;
}

int main(int count, char **steps) {
    for (int index = 1; index < count; index++) {
        const char *step = steps[index];
        if (strcmp(step, "load") == 0) {
            plugin = dlopen(steps[++index], RTLD_NOW);
            if (plugin == NULL) abort();
        } else if (strcmp(step, "unload") == 0) {
            dlclose(plugin);
        } else if (strcmp(step, "replace") == 0) {
            if (rename(steps[index + 1], steps[index + 2]) != 0) abort();
            index += 2;
        } else if (strcmp(step, "work") == 0) {
            work(steps[++index]);
        } else if (strcmp(step, "work-late-on-a-thread") == 0) {
            pthread_t thread;
            pthread_create(&thread, NULL, work_late, steps[++index]);
        } else if (strcmp(step, "end-main-thread") == 0) {
            say("ready");
            pthread_exit(NULL);
        } else if (strcmp(step, "poll") == 0) {
            say("ready");
            poll(NULL, 0, -1);
            say("poll failed");
            _exit(7);
        } else {
            abort();
        }
    }
    return 0;
}
