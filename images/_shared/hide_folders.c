/* Preloaded by the host runtime: opendir() fails for each folder in HIDDEN_FOLDERS. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

DIR *opendir(const char *name) {
    const char *entry = getenv("HIDDEN_FOLDERS");
    while (entry && *entry) {
        size_t length = strcspn(entry, ":");
        if (strncmp(name, entry, length) == 0 && (name[length] == '\0' || name[length] == '/')) {
            errno = ENOENT;
            return NULL;
        }
        entry += length + (entry[length] == ':');
    }
    DIR *(*real)(const char *) = dlsym(RTLD_NEXT, "opendir");
    return real(name);
}
