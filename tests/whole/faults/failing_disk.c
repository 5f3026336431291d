/* Preloaded, it counts a process's changes to the file system. KILL_AT=N kills the process in the
 * Nth, TERM_AT=N asks it to end, and FULL_AT=N leaves no space from the Nth on. Each says "struck"
 * on standard error. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */
#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static long changes;

/* The programs that tenon starts are spared. */
__attribute__((constructor)) static void start(void) { unsetenv("LD_PRELOAD"); }

static bool has_reached(const char* variable) {
  const char* const text = getenv(variable);
  if (text == NULL || changes < strtol(text, NULL, 10)) return false;
  fputs("struck\n", stderr);
  return true;
}

static void change(void) {
  ++changes;
  if (has_reached("KILL_AT")) raise(SIGKILL);
  if (has_reached("TERM_AT")) {
    kill(getpid(), SIGTERM);
    usleep(2000); /* for another thread, if it is the one to get it */
  }
}

static bool finds_room(void) {
  change();
  if (!has_reached("FULL_AT")) return true;
  errno = ENOSPC;
  return false;
}

/* A write is struck halfway. */
ssize_t write(int descriptor, const void* bytes, size_t count) {
  if (descriptor <= STDERR_FILENO) return REAL(write)(descriptor, bytes, count);
  if (REAL(write)(descriptor, bytes, count / 2) < 0 || !finds_room()) return -1;
  const char* const rest = (const char*)bytes + count / 2;
  return REAL(write)(descriptor, rest, count - count / 2) < 0 ? -1 : (ssize_t)count;
}

size_t fwrite(const void* items, size_t size, size_t count, FILE* file) {
  if (file == stdout || file == stderr) return REAL(fwrite)(items, size, count, file);
  return write(fileno(file), items, size * count) < 0 ? 0 : count;
}

int mkdir(const char* path, mode_t mode) { return finds_room() ? REAL(mkdir)(path, mode) : -1; }

int rename(const char* from, const char* to) {
  change();
  return REAL(rename)(from, to);
}

int renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) {
  change();
  return REAL(renameat2)(from_folder, from, to_folder, to, flags);
}

int remove(const char* path) {
  change();
  return REAL(remove)(path);
}

int unlinkat(int folder, const char* path, int flags) {
  change();
  return REAL(unlinkat)(folder, path, flags);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
