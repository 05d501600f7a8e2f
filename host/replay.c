/* The program in which libopdock runs a candidate build. Its one argument is that library, which it
 * opens instead of linking, so that the library's build can depend on this one. */

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int count, char** arguments) {
  if (count != 2) {
    fputs("opdock starts this program by itself, for trials, shadows and comparisons\n", stderr);
    return 2;
  }
  void* library = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
  void* symbol = library != NULL ? dlsym(library, "opdock_serve_replays") : NULL;
  if (symbol == NULL) {
    fprintf(stderr, "opdock-replay: %s\n", dlerror());
    return 1;
  }
  void (*serve)(void) = NULL;
  memcpy((void*)&serve, (const void*)&symbol, sizeof serve); /* ISO C has no cast for this */
  serve();
  return 0;
}
