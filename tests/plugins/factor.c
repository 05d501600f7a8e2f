/* The library that a build of patched.c needs. */

float Factor(void) { return FACTOR; }
