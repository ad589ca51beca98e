/* unload PLUGIN FUNCTION: loads, calls and unloads 100 times. Prints the most threads that it saw,
 * the threads that are left, and whether the plugin still is. */
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    for (struct dirent *task; tasks && (task = readdir(tasks));) {
        count += task->d_name[0] != '.';
    }
    return tasks && closedir(tasks) == 0 ? count : -1;
}

int main(int argc, char **argv) {
    int most = 0;
    for (int round = 0; argc == 3 && round < 100; round++) {
        void *plugin = dlopen(argv[1], RTLD_NOW);
        int (*function)(void) = plugin ? (int (*)(void))dlsym(plugin, argv[2]) : NULL;
        if (!function || function() != 0) {
            fprintf(stderr, "%s\n", function ? "the call failed" : dlerror());
            return EXIT_FAILURE;
        }
        const int count = count_threads();
        most = count > most ? count : most;
        dlclose(plugin);
    }
    /* The kernel lists a thread for a moment after it has been joined. */
    for (int wait = 0; wait < 200 && count_threads() > 1; wait++) {
        usleep(10000);
    }
    printf("%d %d %d\n", most, count_threads(), dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) != NULL);
    return EXIT_SUCCESS;
}
